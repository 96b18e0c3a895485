"""The readers that Wattline is compared with. Each prints how many rows it read.

python benchmarks/baselines.py arrow|pandas|regex|losses|folder|sweep|mlflow PATH
"""

import re
import sys
from datetime import datetime
from pathlib import Path

PADDLEREC = re.compile(
    r"(\S+ \S+) - INFO - epoch: (\d+), batch_id: (\d+), auc:(\S+), loss:(\S+), "
    r"avg_reader_cost: (\S+) sec, avg_batch_cost: (\S+) sec, avg_samples: (\S+), ips: (\S+) ins/s"
)
LOSS = re.compile(r"(\S+ \S+) INFO step (\d+) loss (\S+)")


def arrow(path: str) -> int:
    import pandas  # noqa: F401
    from pyarrow import csv

    return len(csv.read_csv(path))


def pandas(path: str) -> int:
    import pandas as pd

    frame = pd.read_csv(path, skipinitialspace=True)
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], format="%Y/%m/%d %H:%M:%S.%f")
    for name in frame.columns[2:]:
        unit = " " + name.partition("[")[2].rstrip("]")
        frame[name] = frame[name].str.removesuffix(unit).astype(float)
    return len(frame)


def regex(path: str, pattern: re.Pattern[str] = PADDLEREC) -> int:
    rows = []
    with open(path) as file:  # noqa: PTH123
        for line in file:
            if found := pattern.match(line):
                stamp, *numbers = found.groups()
                rows.append((datetime.fromisoformat(stamp), *map(float, numbers)))
    return len(rows)


def losses(path: str) -> int:
    import pandas  # noqa: F401

    return regex(path, LOSS)


def folder(path: str) -> int:
    import pandas as pd

    files = sorted(Path(path).iterdir())
    return len(pd.concat(pd.read_csv(file, parse_dates=["timestamp"]) for file in files))


def sweep(path: str) -> int:
    import pandas as pd

    runs = [
        (pd.read_csv(log.with_name("gpu.csv"), parse_dates=["timestamp"]), regex(str(log), LOSS))
        for log in Path(path).rglob("train.log")
    ]
    return len(runs)


def mlflow(path: str) -> int:
    import sqlite3

    import pandas as pd

    return pd.read_sql("SELECT * FROM metrics", sqlite3.connect(path))["run_uuid"].nunique()


if __name__ == "__main__":
    readers = {
        each.__name__: each for each in (arrow, pandas, regex, losses, folder, sweep, mlflow)
    }
    print(readers[sys.argv[1]](sys.argv[2]))
