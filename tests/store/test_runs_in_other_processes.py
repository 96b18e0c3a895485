import pandas as pd
import pytest

import wattline
from wattline.store.paths import many_runs


@pytest.fixture
def in_another_process(monkeypatch):
    def switch():
        monkeypatch.setattr(many_runs, "FEWEST_FILES", 1)
        monkeypatch.setattr(many_runs, "usable_cores", lambda: 2)

    return switch


def test_runs_read_in_other_processes_give_the_same_table(
    tmp_path, monkeypatch, in_another_process
):
    for seed in range(12):
        (folder := tmp_path / f"seed{seed}").mkdir()
        (folder / "metrics.csv").write_text(f"step,val_loss\n1,30\n2,{seed + 1}\n")
    here = wattline.read_runs(tmp_path)
    assert sorted(here["best"]) == list(range(1, 13))
    in_another_process()
    monkeypatch.delattr(many_runs, "summarize_folder")
    pd.testing.assert_frame_equal(wattline.read_runs(tmp_path), here)


def test_bad_input_is_still_an_input_error(tmp_path, in_another_process):
    (tmp_path / "notes.txt").write_text("Nothing was trained.\n")
    in_another_process()
    with pytest.raises(wattline.InputError, match="no runs"):
        wattline.read_runs(tmp_path)
