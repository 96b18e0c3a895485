"""What each thing that a mapping can say does to a log's curves."""

import random

import pandas as pd
import pytest

from tests.data_loaders.loading import load, points_of
from tests.data_loaders.text.generated_logs import generate
from tests.data_loaders.text.reading import read
from wattline.analysis.files.curves import FileCurves
from wattline.columns.column import ColumnFolder
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping.reading import Origin
from wattline.data_loaders.mapping.yaml_form import from_yaml
from wattline.data_loaders.mapping_rules import Mapping, combined
from wattline.data_loaders.parser import ReadContext


def mapped(text, yaml):
    """Read a log whole and line by line, which must agree."""
    mapping = from_yaml(yaml)
    whole, by_line = (read(text, cuts, mapping=mapping) for cuts in ((), range(1, 60)))
    assert by_line.curves == whole.curves
    return whole


def test_one_template_is_divided_by_its_place_in_the_epoch():
    text = "".join(f"Epoch {n}\nloss 0.{n}\nloss 0.{n}5\n" for n in (3, 4, 5))
    yaml = """lines:
    - {line: 'loss {}', divide: place}
    - {line: 'loss {}', part: place 2, split: eval}"""
    assert mapped(text, yaml).curves == {
        "train epoch loss": [0.3, 0.4, 0.5],
        "eval epoch loss": [0.35, 0.45, 0.55],
    }


def test_one_template_is_divided_by_the_line_above():
    text = "".join(f"Epoch {n}\nloss 0.{n}\nunseen {n}\nloss 0.{n}5\n" for n in (3, 4, 5))
    yaml = """lines:
    - {line: 'loss {}', divide: line above}
    - {line: 'loss {}', part: 'below unseen {}', split: eval}"""
    assert mapped(text, yaml).curves["eval epoch loss"] == [0.35, 0.45, 0.55]


def test_any_line_can_be_made_a_heading():
    text = "".join(f"Epoch {n}\nloss 0.{n}\nunseen {n}\nloss 0.{n}5\n" for n in (3, 4, 5))
    found = mapped(text, "lines: [{line: 'unseen {}', heading: eval}]")
    assert found.curves["eval epoch loss"] == [0.35, 0.45, 0.55]


def test_numbers_with_one_name_are_joined():
    text = "step 1 cost 4.5\nstep 2 cost 3.5\nstep 3 loss 2.5\n"
    found = mapped(text, "lines: [{line: 'step {} cost {}', numbers: {2: {name: loss}}}]")
    assert found.curves == {"train step loss": [4.5, 3.5, 2.5]}


def test_a_number_with_no_key_can_be_drawn():
    text = "".join(f"Epoch {n} loss 0.{n}\n>> 0.{n}5\n" for n in (3, 4))
    found = mapped(text, "lines: [{line: '>> {}', split: eval, numbers: {1: {name: auc}}}]")
    assert found.column("epoch")["eval epoch auc"] == [3, 4]


@pytest.mark.parametrize(("values", "wanted"), [("mean", [2.0, 6.0]), ("last", [3.0, 7.0])])
def test_an_evaluations_batches_become_one_point(values, wanted):
    text = "".join(
        f"Epoch {n} loss 0.5\nVal batch 1 loss {first}.0\nVal batch 2 loss {first + 2}.0\n"
        for n, first in ((1, 1), (2, 5))
    )
    found = mapped(text, f"lines: [{{line: 'Val batch {{}} loss {{}}', values: {values}}}]")
    assert found.curves["eval epoch loss"] == wanted


@pytest.mark.parametrize(("ends", "epochs"), [("true", [2, 3]), ("false", [1, 2])])
def test_an_epochs_number_may_end_it(ends, epochs):
    text = "".join(f"val auc 0.{n}\n== Epoch {n} ==\n" for n in (1, 2, 3))
    found = mapped(text, f"lines: [{{line: '== Epoch {{}} ==', ends_epoch: {ends}}}]")
    assert found.column("epoch")["eval epoch auc"][1:] == epochs


@pytest.mark.parametrize(("yaml", "restarts"), [("lines: []", 0), ("resets: new training", 1)])
def test_a_guessed_counter_that_falls_is_no_restart(yaml, restarts):
    text = "".join(f"it={n} | cost: 0.{n} | acc: 0.{n}\n" for n in (1, 2, 3, 4, 1, 2))
    assert len(mapped(text, yaml).of_kind("event")) == restarts


@pytest.mark.parametrize(
    "keys", ["auc f1", "loss val_loss", "loss accuracy", "train_loss test_acc", "loss mAP"]
)
def test_the_same_numbers_read_alike_as_text_table_and_json(keys):
    first, second = keys.split()
    rows = [(n, n / 8, n / 16) for n in (1, 2, 3, 4)]
    forms = [
        "".join(f"epoch {n} {first} {a} {second} {b}\n" for n, a, b in rows),
        f"epoch,{first},{second}\n" + "".join(f"{n},{a},{b}\n" for n, a, b in rows),
        "".join(f'{{"epoch": {n}, "{first}": {a}, "{second}": {b}}}\n' for n, a, b in rows),
    ]
    text, table, json = (load(form).curves for form in forms)
    assert text == table == json
    assert list(text.values()) == [[it[1] for it in rows], [it[2] for it in rows]]


@pytest.mark.parametrize("seed", range(12))
def test_after_an_edit_a_log_reads_as_if_it_had_been_mapped_from_the_start(seed):
    chance, text = random.Random(seed), generate(seed)[0]
    parsed, curves = read(text).parsed, FileCurves(ColumnFolder())
    mapping = Mapping()
    for _ in range(6):
        context = ReadContext("", Choices(mapping=mapping), Limits())
        fresh = FileCurves(ColumnFolder())
        for each in (curves, fresh):
            each.update(parsed.numbers, context, ended=True)
        edited, wanted = (it.put_into(parsed) for it in (curves, fresh))
        pd.testing.assert_frame_equal(points_of(edited), points_of(wanted))
        line = chance.choice([it for it in edited.reading.lines if it.numbers])
        said = chance.choice(
            [{"role": it} for it in ("ignore", "curve", "step")]
            + [{"split": "eval"}, {"per": "epoch"}, {"name": "loss"}]
        )
        edit = Origin(line, chance.choice(line.numbers)).edit(**said)
        mapping = combined([mapping, Mapping((edit,))])
