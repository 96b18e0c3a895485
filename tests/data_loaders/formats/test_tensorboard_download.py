import json

import pytest

from tests.data_loaders.loading import load

ROWS = [[1750000000.5, 0, 0.9], [1750000030.25, 1, 0.7]]
SAVED = {
    "csv": "Wall time,Step,Value\r\n" + "".join("{},{},{}\r\n".format(*row) for row in ROWS),
    "json": json.dumps(ROWS),
}


@pytest.mark.parametrize("suffix", SAVED)
@pytest.mark.parametrize(
    ("stem", "name", "split", "counter"),
    [
        ("run-validation-tag-epoch_loss", "loss", "eval", "epoch"),
        ("run-fit_20250101_train-tag-epoch_accuracy (1)", "accuracy", "train", "epoch"),
        ("run-.-tag-Loss_val", "loss", "eval", "step"),
        ("run-test_3-tag-train_loss", "loss", "train", "step"),
        ("run-version_0-tag-reward", "reward", "train", "step"),
        ("validation", "value", "eval", "step"),
        ("version_0", "value", "train", "step"),
        ("val_loss", "loss", "eval", "step"),
    ],
)
def test_the_files_name_gives_the_curves_name_and_split(stem, suffix, name, split, counter):
    found = load(SAVED[suffix], path=f"downloads/{stem}.{suffix}")
    assert found.series(name, split)[["time_s", counter, "value"]].to_numpy().tolist() == ROWS


def test_a_spreadsheet_may_have_moved_and_added_columns():
    text = "note,value,step,wall time\nx,0.9,0,1750000000.5\nx,0.7,1,1750000030.25\n"
    found = load(text, path="run-val-tag-loss.csv")
    assert found.series("loss", "eval")[["time_s", "step", "value"]].to_numpy().tolist() == ROWS


def test_the_column_can_still_be_chosen_by_its_header():
    assert len(load(SAVED["csv"], path="run-a-tag-loss.csv", metrics=("Value",)).metrics) == 2
