import subprocess
import sys

import numpy as np
import pytest

from benchmarks import messy_logs
from wattline.data_loaders.arrays import distinct, factorize, rows_by_code

RUN_THEN_USE_PANDAS = """
import sys
from wattline.cli import main
main(sys.argv[1:], standalone_mode=False)
assert "pandas" not in sys.modules
import pyarrow
assert pyarrow.table({"a": [1]}).to_pandas().a.tolist() == [1]
"""


def test_values_are_numbered_in_order_of_first_appearance():
    codes, found = factorize(np.array([7, -1, 7, 3]))
    assert (codes.tolist(), found) == ([0, 1, 0, 2], [7, -1, 3])
    assert distinct(np.array([7, -1, 7, 3])) == found


def test_rows_are_grouped_in_file_order():
    assert [it.tolist() for it in rows_by_code(np.array([300, 0, 300, 44]))] == [[1], [3], [0, 2]]
    assert rows_by_code(np.empty(0, int)) == []


@pytest.mark.parametrize("command", ["report", "runs"])
def test_commands_read_tables_text_and_events_without_pandas(command, tmp_path):
    files = [*messy_logs.tiny_csvs(1), *messy_logs.event_files(1, 20)]
    for name, content in [*files, ("train.log", b"".join(messy_logs.free_text(500)))]:
        (tmp_path / name.rpartition("/")[2]).write_bytes(content)
    words = [sys.executable, "-c", RUN_THEN_USE_PANDAS, command, "--json", tmp_path]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "accuracy" in done.stdout
