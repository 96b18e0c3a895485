"""Small generated logs, whose figures are known."""

from datetime import datetime, timedelta

START = datetime(2025, 3, 1, 12)


def power_csv(seconds=10, power_w=100):
    """A reading a second at constant power, so `seconds * power_w` joules; steps of 2 s in 4."""
    lines = ["gpu_id,timestamp,power,memory,record_step"]
    for second in range(seconds + 1):
        stamp = f"{START + timedelta(seconds=second):%Y-%m-%d %H:%M:%S.%f}"
        lines.append(f"0,{stamp},{power_w}.0,{1000 + second % 7}.0,__unset__")
        if second % 2 == 0:
            edge = "end" if second % 4 else "start"
            lines.append(f"-1,{stamp},-1.0,-1.0,train_step_{edge}")
    return ("\n".join(lines) + "\n").encode()


def train_log(steps=10):
    stamps = (f"{START + timedelta(seconds=step):%Y-%m-%d %H:%M:%S}" for step in range(steps))
    lines = (f"{at} - INFO - step: {n}, loss: {1 / (n + 1):.5f}\n" for n, at in enumerate(stamps))
    return "".join(lines).encode()


def stored(library, folder, files, name=None):
    """The id of a new run with these {path: content}."""
    paths = {path: folder / f"input-{number}" for number, path in enumerate(files)}
    for path, content in files.items():
        paths[path].write_bytes(content)
    return library.runs.create(name, paths).id
