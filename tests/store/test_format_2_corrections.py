"""Correcting series by `--set`."""

import json

import pytest
from click.testing import CliRunner

from wattline.cli import main


def log(epochs=(1, 2, 3), more="auc 0.{e}5 grit 0.{f}"):
    lines = ["epoch {e} step {e}0 loss 0.{f}", "epoch {e} " + more]
    return "".join(
        f"2025-01-02 10:0{e}:{20 * n:02} {line.format(e=e, f=9 - e)}\n"
        for e in epochs
        for n, line in enumerate(lines)
    )


def report(tmp_path, *settings, form="--json"):
    (tmp_path / "train.log").write_text(log())
    options = [f"--set={setting}" for setting in settings]
    return CliRunner().invoke(
        main, ["report", str(tmp_path / "train.log"), *options, *form.split()]
    )


def series(result):
    return {it["name"]: it for it in json.loads(result.stdout)["series"]}


def test_set_renames_hides_and_settles_a_split(tmp_path):
    assert series(report(tmp_path))["auc"]["split_guessed"]
    result = report(tmp_path, "split=AUC:Eval", "train.log:rename=auc/epoch:roc", "hide=grit")
    assert list(series(result)) == ["loss", "roc"]
    assert (series(result)["roc"]["split"], series(result)["roc"]["split_guessed"]) == (
        "eval",
        False,
    )
    assert json.loads(result.stdout)["warnings"] == []


def test_the_bands_follow_a_corrected_split(tmp_path):
    def eval_blocks(*settings):
        return json.loads(report(tmp_path, *settings).stdout)["kinds"]["eval"]["blocks"]

    assert eval_blocks("split=auc:train", "split=grit:train") == 0
    assert eval_blocks("split=auc:eval", "split=grit:eval") == 3


@pytest.mark.parametrize(
    "setting", ["split=auc", "split=auc:dev", "rename=auc:", "hide=", "series=1"]
)
def test_a_bad_correction_is_refused(tmp_path, setting):
    result = report(tmp_path, setting)
    assert result.exit_code == 2
    assert setting in result.stderr


def test_a_rename_onto_another_series_keeps_both(tmp_path):
    result = report(tmp_path, "rename=grit:auc")
    assert list(series(result)) == ["loss", "auc", "auc_2"]


def test_everything_can_be_hidden(tmp_path):
    assert series(report(tmp_path, "hide=loss", "hide=auc", "hide=grit")) == {}
