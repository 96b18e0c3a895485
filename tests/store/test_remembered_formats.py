"""What the user says about a log on its card, and the formats that remember it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.reports.comparing import compared
from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.mapping.reading import Origin
from wattline.data_loaders.mapping_rules import LineRule, Mapping, NumberRule
from wattline.live.watched.watcher import Watcher
from wattline.store import sources
from wattline.store.answers import LogAnswers
from wattline.store.catalog import Catalog
from wattline.store.errors import DamagedError, StoreError
from wattline.store.folders.found import Folder
from wattline.store.library import Library

LINES = (
    "epoch {e} step {e}0 loss 0.{f}",
    "epoch {e} auc 0.{e}5 grit 0.{f}",
    "checkpoint kept",
    "with all the coils on the rig the flux came to {e}.5",
)
FLUX = "".join(f"the flux of the rig came to {n}.5\n" for n in range(9))


def log(epochs=(1, 2, 3), lines=LINES):
    return "".join(
        f"2025-01-02 10:0{e}:{10 * n:02} {line.format(e=e, f=9 - e)}\n"
        for e in epochs
        for n, line in enumerate(lines)
    )


class Run:
    def __init__(self, library, run_id):
        self.library, self.id = library, run_id

    @property
    def timeline(self):
        return self.library.open(self.id).timeline

    @property
    def status(self):
        return self.timeline.sources[0].parsed.reading.status

    @property
    def curves(self):
        return {f"{it.id.split} {it.id.name}": len(it.curve) for it in self.timeline.metrics}

    @property
    def answers(self):
        return LogAnswers(self.library, self.id, "part0.log")

    def change(self, label, **said):
        answers = self.answers
        found = (Origin(line, it) for line in answers.reading.lines for it in line.numbers)
        answers.change_number(next(it for it in found if label in it.number.label), **said)

    def change_line(self, word, **said):
        answers = self.answers
        lines = answers.reading.lines
        answers.change_line(next(it for it in lines if word in it.template.text), **said)

    def choose(self, **choices):
        with self.library.runs.edit(self.id) as run:
            run.files[0].choices = replace(run.files[0].choices, **choices)


@pytest.fixture
def add(library, tmp_path):
    def add(*texts):
        files = {f"part{n}.log": tmp_path / f"part{n}.log" for n in range(len(texts))}
        for path, text in zip(files.values(), texts, strict=True):
            path.unlink(missing_ok=True)
            path.write_text(text)
        return Run(library, library.runs.create("run", files).id)

    return add


def test_an_answer_holds_for_stored_and_later_runs_of_its_format_alone(library, add):
    first, stored = add(log()), add(log((1, 2, 3, 4)))
    other = add(log(lines=["round {e} had auc 0.{e}", "pass {e} gave loss 0.{f}"]))
    before = other.curves
    first.change("auc", name="roc")
    assert (first.status, stored.curves["eval roc"]) == ("unchecked", 4)
    first.answers.confirm()
    later = add(log((1, 2)))
    assert [it.status for it in (first, stored, later)] == ["checked"] * 3
    assert Run(Library(library.data_dir), later.id).curves["eval roc"] == 2
    assert (other.status, other.curves) == ("unchecked", before)
    first.change("grit", role="ignore")
    assert (later.status, list(later.curves)) == ("checked", ["train loss", "eval roc"])


def test_only_what_the_user_said_is_stored(library, add):
    run = add(log())
    run.change("auc", better="lower")
    run.answers.confirm()
    (known,) = library.runs.formats.in_use()
    assert known.mapping.lines == (
        LineRule("epoch {} auc {} grit {}", numbers={"2": NumberRule(better="lower")}),
        LineRule("epoch {} step {} loss {}"),
    )


def test_a_new_line_of_a_checked_format_is_asked_about_alone(add):
    add(log()).answers.confirm()
    later = add(log(lines=[*LINES, "epoch {e} top1 {e}.5"]))
    drawn = later.answers.reading.drawn
    assert [it.template.text for it in drawn if it.status == "unchecked"] == ["epoch {} top1 {}"]


def test_a_table_is_known_by_its_columns(add):
    def table(*columns):
        rows = [",".join([str(n), *[f"0.{n}"] * len(columns)]) for n in range(1, 5)]
        return add("\n".join([",".join(["epoch", *columns]), *rows, ""]))

    first = table("auc", "f1", "loss")
    assert first.status == "unchecked"
    first.change("f1", split="train")
    first.answers.confirm()
    assert "train f1" in table("auc", "f1", "loss").curves
    assert table("auc", "f1", "loss").status == "checked"
    assert table("auc", "f1", "loss", "recall").status == "unchecked"
    table("loss").change_line("table", split="eval")
    assert list(table("loss", "val_dice").curves) == ["train loss", "eval dice"]


def test_edits_at_once_lose_nothing(library, add):
    names = [f"m{letter}_auc" for letter in "abcdefgh"]
    run = add(log(lines=["epoch {e} " + " ".join(f"{it} 0.{{e}}" for it in names)]))
    # Each has read the log before any has written, and has a library of its own, as a process does.
    every = [LogAnswers(Library(library.data_dir), run.id, "part0.log") for _ in names * 2]

    def edit(at):
        (line,) = every[at].reading.drawn
        said = {"name": f"n{at // 2}"} if at % 2 else {"better": "lower"}
        every[at].change_number(Origin(line, line.curves[at // 2]), **said)

    with ThreadPoolExecutor(len(every)) as pool:
        list(pool.map(edit, range(len(every))))
    assert len(library.runs.formats.in_use()) == 1
    found = [(it.id.name, it.direction) for it in run.timeline.metrics]
    assert found == [(f"n{at}", -1) for at in range(8)]


def test_an_edit_parses_nothing_and_spares_the_summaries_of_other_formats(
    library, add, monkeypatch
):
    edited, alike, other = add(log()), add(log((1, 2))), add(FLUX)
    catalog = Catalog(library)
    before = {it.id: it.revision for it in catalog.listing(wait_s=60)}
    monkeypatch.setattr(sources._Parsing, "advance", None)
    edited.change("auc", name="roc")
    after = {it.id: it for it in catalog.listing(wait_s=60)}
    assert [after[it.id].revision == before[it.id] for it in (edited, alike, other)] == [0, 0, 1]
    assert after[alike.id].summary.score.name == "roc"


def test_an_edit_wins_over_the_files_own_mapping_and_options(add):
    run = add(log())
    numbers = {"2": NumberRule(name="area", better="lower")}
    run.choose(
        mapping=Mapping((LineRule("epoch {} auc {} grit {}", numbers=numbers),)),
        series=(
            SeriesCorrection("loss", rename="cost", main=True),
            SeriesCorrection("grit", hide=True),
        ),
    )
    assert list(run.curves) == ["train cost", "eval area"]
    run.change("auc", name="roc")
    run.change("loss", name="price")
    assert [(it.id.name, it.direction) for it in run.timeline.metrics] == [
        ("price", -1),
        ("roc", -1),
    ]
    assert run.timeline.headline.id.name == "price"
    run.change("grit", role="curve")
    assert "eval grit" in run.curves


def test_a_direction_and_a_main_score_reach_a_comparison(add):
    first, second = add(log()), add(log((1, 2)))
    with pytest.raises(StoreError, match="higher or lower"):
        first.change("grit", main=True)
    first.change("grit", better="lower")
    first.change("grit", main=True)
    result = compared([("b", second.timeline), ("a", first.timeline)])
    assert (result["metric"], result["higher_is_better"]) == ("grit", False)
    assert [run["best"] for run in result["runs"]] == [0.7, 0.6]
    first.change("loss", main=True)
    assert [it.id.name for it in second.timeline.metrics if it.meaning.main] == ["loss"]


def test_a_rename_does_not_change_the_main_score(add):
    run = add(log(lines=["epoch {e} loss 0.{f}", "epoch {e} val_auc 0.{e}1 val_recall 0.{e}2"]))
    run.change("recall", name="accuracy")
    run.change("auc", name="zeta")
    assert run.timeline.headline.id.name == "zeta"


def test_one_curves_split_leaves_the_phases_of_its_line_alone(add):
    run = add(log(range(1, 9), ["step {e} loss 0.{f} auc 0.{e}"] * 2))
    assert run.timeline.by_kind()["train"].seconds == 430
    run.change("auc", split="eval")
    assert list(run.curves) == ["train loss", "eval auc"]
    assert run.timeline.by_kind()["train"].seconds == 430


def test_curves_are_parted_by_a_name_and_joined_by_one(add):
    early, late = "step {e} loss 0.{f}", "step {e} objective 0.{f}"
    run = add(log((1, 2, 3), [early]) + log((4, 5, 6), [late]))
    run.change("objective", name="loss")
    assert run.curves == {"train loss": 6}
    run.change("objective", name="cost")
    assert run.curves == {"train loss": 3, "train cost": 3}


def test_an_answer_holds_for_all_the_files_of_a_resumed_run(add):
    run = add(log(), log((4, 5, 6)))
    run.change_line("auc", split="train")
    assert run.curves == {"train loss": 6, "train auc": 6, "train grit": 6}


def test_a_mapped_file_becomes_a_log_in_a_watched_or_dropped_folder(library, add, tmp_path):
    (path := tmp_path / "watched" / "job" / "rig.txt").parent.mkdir(parents=True)
    path.write_text(FLUX + FLUX)
    watcher, run = Watcher(library, [path.parents[1]]), add(FLUX)
    watcher.poll()
    assert library.runs.ids() == [run.id]
    run.change("", role="curve", name="flux")
    watcher.poll()
    watcher.stop()
    (watched,) = set(library.runs.ids()) - {run.id}
    assert Run(library, watched).curves == {"train flux": 18}
    files, formats = {"a/rig.txt": path, "b/rig.txt": path}, library.runs.formats.in_use()
    (folder := Folder(files, path.parent, library.limits)).classify_files(formats=formats)
    assert [it.curves for it in folder.facts.values()] == [{"train flux"}] * 2


def test_a_forgotten_format_can_be_brought_back(library, add):
    run = add(log())
    run.answers.confirm()
    (known,) = library.runs.formats.in_use()
    for forgotten, status in ((True, "unchecked"), (False, "checked")):
        library.runs.formats.set_forgotten(known.id, forgotten)
        assert run.status == status


def test_damaged_formats_hide_no_run_and_are_not_overwritten(library, add):
    run = add(log())
    run.answers.confirm()
    (path := library.data_dir / "state" / "formats.json").write_text("{")
    assert run.status == "unchecked"
    with pytest.raises(DamagedError):
        run.answers.confirm()
    assert path.read_text() == "{"


def test_a_fault_in_reading_one_log_stays_with_that_file(add, monkeypatch):
    monkeypatch.setattr("wattline.analysis.files.curves.propose", None)
    (source,) = add(log()).timeline.sources
    assert source.error.startswith("Wattline failed on this file: TypeError")
