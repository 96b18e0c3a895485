"""A mapping as YAML: written from a reading, read back, and refused with the line and the cause."""

import pytest

from tests.data_loaders.text.generated_logs import generate
from wattline.analysis.timeline import Timeline
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.mapping.yaml_form import from_yaml, full_mapping, to_yaml
from wattline.data_loaders.mapping_rules import LineRule, Mapping, NumberRule
from wattline.data_loaders.parser import ReadContext
from wattline.reports.report import build_report
from wattline.store.cache.tables import UnsavedEntry
from wattline.store.sources import read_source


def read(path, **choices):
    context = ReadContext(path.name, Choices(**choices))
    return read_source(UnsavedEntry(path.parent / "cache"), path, context)


def explained(source):
    return to_yaml(full_mapping(source.parsed.reading), source.parsed.reading)


def outcome(source):
    timeline = Timeline([source])
    report = build_report(timeline)
    curves = [{**it, "split_guessed": None} for it in report["series"]]
    return curves, timeline.headline.id, timeline.headline.best(), report["phases"]


@pytest.mark.parametrize("seed", range(12))
def test_a_log_read_by_its_own_mapping_is_the_same_and_checked(tmp_path, seed):
    (path := tmp_path / "train.log").write_text(generate(seed)[0])
    guessed = read(path)
    mapped = read(path, mapping=from_yaml(explained(guessed)))
    assert outcome(mapped) == outcome(guessed)
    assert mapped.parsed.reading.status == "checked"


def test_the_mapping_holds_what_options_changed(tmp_path):
    lines = [f"Epoch {n}: loss 0.{9 - n}, lr 0.0{9 - n}, acc 0.{n}, auc 0.{n}5" for n in range(5)]
    (path := tmp_path / "train.log").write_text("\n".join([*lines, ""]))
    series = (
        SeriesCorrection("lr", hide=True),
        SeriesCorrection("acc", rename="hits", split="eval", better="lower", main=True),
    )
    changed = read(path, series=series)
    assert outcome(read(path, mapping=from_yaml(explained(changed)))) == outcome(changed)


def test_it_is_short_and_keeps_every_rule():
    numbers = {"1": NumberRule("epoch"), "2": NumberRule("curve", "no", main=True)}
    mapping = Mapping(
        (
            LineRule("{}: é #{}", split="eval", numbers=numbers),
            LineRule("table", numbers={"007": NumberRule(split="test")}, checked=False),
            LineRule("Testing", heading="test", ends_epoch=False),
        ),
        "resume",
    )
    text = to_yaml(mapping)
    assert "  numbers:\n    1: epoch\n    2: {name: 'no', main: true}\n" in text
    assert from_yaml(text) == mapping
    assert from_yaml("") == from_yaml(to_yaml(Mapping())) == Mapping()


def test_secrets_stay_out_and_a_counter_called_pass_stays_in(tmp_path):
    lines = [f"pass: {n} loss: 0.{9 - n}\nepoch {n} acc 0.{n} password=swordfish" for n in range(5)]
    (path := tmp_path / "train.log").write_text("\n".join([*lines, ""]))
    text = explained(read(path))
    assert "swordfish" not in text
    assert [rule.line for rule in from_yaml(text).lines] == ["pass: {} loss: {}"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lines:\n- line: a {}\n  splt: eval", "Line 3: Unknown key 'splt'. Use line, part, split"),
        ("lines:\n- line: a {}\n  split: val", "Line 3: 'val' is not one of train, eval, test"),
        ("lines:\n- line: a {}\n  numbers:\n    2: step", "Line 4: The template has no number '2'"),
        ("lines:\n- line: a {}\n  numbers: {1: loss}", "Line 3: 'loss' is not .* {name: loss}"),
        ("lines:\n- line: a {}\n  numbers: {1: {name: ''}}", "Line 3: A series' name must"),
        ("lines:\n- line: a {}\n  numbers: {1: step, 1: epoch}", "Line 3: The key '1' comes twice"),
        ("lines:\n- line: loss: {}", "Line 2: This is not YAML"),
        ("lines:\n- line: {}", "Line 2: Expected one value"),
        ("lines:\n- split: eval", "Line 2: A rule needs a `line`"),
        ("lines: loss", "Line 1: Expected a list"),
        ("epoch 1 loss 0.5", "Line 1: Expected keys with values"),
        ("\0", "This is not YAML"),
    ],
)
def test_a_bad_mapping_gets_the_line_and_the_cause(text, cause):
    with pytest.raises(LoadError, match=cause):
        from_yaml(text)
