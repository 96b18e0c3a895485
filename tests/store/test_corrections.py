"""Correcting series, by `--set` and in a stored run."""

import json

import pytest
from click.testing import CliRunner

from wattline.cli import main
from wattline.data_loaders.corrections import PlottedNumber, SeriesCorrection
from wattline.reports.compare import compare
from wattline.reports.compare_text import comparison_rows
from wattline.reports.summary import summarize
from wattline.store import corrections, sources
from wattline.store.library import Library


def log(epochs=(1, 2, 3), more="auc 0.{e}5 grit 0.{f}"):
    lines = ["epoch {e} step {e}0 loss 0.{f}", "epoch {e} " + more, "the flux came to {e}.5"]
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
    assert "AUC (split guessed)".lower() in report(tmp_path, form="").stdout.lower()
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


def test_a_correction_with_no_effect_is_a_warning(tmp_path):
    warnings = json.loads(report(tmp_path, "hide=lsos", "main=grit").stdout)["warnings"]
    assert "no series “lsos”" in warnings[0]
    assert "grit cannot be the main score" in warnings[1]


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


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "data")


@pytest.fixture
def add(library, tmp_path):
    def add(*texts):
        files = {f"part{n}.log": tmp_path / f"part{n}.log" for n in range(len(texts))}
        for path, text in zip(files.values(), texts, strict=True):
            path.unlink(missing_ok=True)
            path.write_text(text)
        return library.runs.create("run", files).id

    return add


def named(library, run_id, name):
    return next(m for m in library.open(run_id).timeline.all_metrics if m.id.name == name)


def correct(library, run_id, name, elsewhere=False, **changes):
    opened, metric = library.open(run_id), named(library, run_id, name)
    new = SeriesCorrection(corrections.selector_of(metric), **changes)
    corrections.correct(library, opened, metric, new)
    return elsewhere and corrections.correct_elsewhere(library, opened, metric, new)


def test_a_direction_and_a_main_score_reach_the_list_and_compare(library, add, monkeypatch):
    first, second = add(log()), add(log((1, 2)))
    assert summarize(library.open(first).timeline).best_split_guessed
    runs = [("a", library.open(first).timeline), ("b", library.open(second).timeline)]
    assert any(
        "(split guessed)" in label for label, _ in comparison_rows(compare(runs, metric="auc"))
    )

    monkeypatch.setattr(sources, "_advance", None)  # these corrections need no new parse
    correct(library, first, "grit", better="lower", main=True)
    timeline = Library(library.data_dir).open(first).timeline
    assert (summarize(timeline).best_name, summarize(timeline).best_value) == ("grit", 0.6)
    result = compare([runs[1], ("a", timeline)])
    assert (result["metric"], result["higher_is_better"]) == ("grit", False)
    assert [run["best"] for run in result["runs"]] == [0.7, 0.6]
    assert [run["target_reached"] for run in result["runs"]] == [True, True]

    correct(library, first, "loss", rename="objective", main=True)
    assert library.open(first).timeline.headline.id.name == "objective"
    assert named(library, first, "objective").direction == -1
    assert not named(library, first, "grit").main


def test_corrections_go_only_to_runs_with_the_same_kind_of_line(library, add):
    first, alike, unlike = add(log()), add(log((1, 2, 3, 4))), add(log(more="auc 0.{e}"))
    assert correct(library, first, "auc", elsewhere=True, split="eval") == 1
    assert named(library, alike, "auc").id.split == "eval"
    assert named(library, unlike, "auc").split_guessed

    number = PlottedNumber("the flux came to #", 0, "flux")
    assert corrections.plot_elsewhere(library, first, number) == 2
    assert named(library, alike, "flux").curve.values.tolist() == [1.5, 2.5, 3.5, 4.5]


def test_a_correction_holds_for_all_the_files_of_a_resumed_run(library, add):
    run_id = add(log(), log((4, 5, 6)))
    correct(library, run_id, "auc", split="eval")
    assert len(named(library, run_id, "auc").curve) == 6
    own = [m for m in library.open(run_id).timeline.file_metrics if m.id.name == "auc"]
    assert [m.id.split for m in own] == ["eval", "eval"]
