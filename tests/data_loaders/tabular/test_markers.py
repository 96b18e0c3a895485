import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import load
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.markers import PhaseReader


def marks(*names, **options):
    """The names as markers, a second apart."""
    rows = [f"{second},{name}" for second, name in enumerate(names)]
    return load(lines("time,marker", *rows), **options)


def test_marker_rows_are_no_readings_and_pairs_nest():
    found = load(fixtures.marker_csv(3))
    assert found.samples["power_w"].tolist() == [100.5, 200.5, 101.5, 201.5, 102.5, 202.5]
    assert found.samples["gpu"].tolist() == ["0", "1"] * 3
    assert [(name, start - START_S, end - START_S) for name, start, end in found.spans()] == [
        ("job", 0, 2.5),
        ("train_step", 0, 0.5),
        ("train_step", 1, 1.5),
        ("eval_batch", 2, 2.5),
    ]


def test_an_open_phase_follows_the_data_and_is_flagged_only_at_the_end():
    growing = load(fixtures.marker_csv(3), finish=False)
    assert [(one.name, one.end_s - START_S) for one in growing.info.open_intervals] == [
        ("job", 2.5)
    ]
    assert not growing.notes("warning")
    assert "'job' has no end marker" in load(fixtures.marker_csv(3)).notes("warning")


def test_a_lost_end_does_not_swallow_the_rest_of_the_run():
    found = marks("step_start", "step_start", "step_end", "eval_begin", "eval_end")
    assert found.spans() == [("step", 0, 1), ("step", 1, 2), ("eval", 3, 4)]
    assert "ends where it next starts" in found.notes("warning")


def test_plain_names_hold_and_single_marks_are_events():
    found = marks("__init__", "forward", "backward", "__other__", "checkpoint", "load_end")
    assert found.spans() == [("forward", 1, 2), ("backward", 2, 3)]
    assert [(fact.text, fact.values["type"], fact.time_s) for fact in found.facts] == [
        ("__init__", "mark", 0),
        ("checkpoint", "checkpoint", 4),
        ("load_end", "mark", 5),
    ]


def test_each_sample_may_carry_its_phase():
    found = load(fixtures.phase_per_row())
    spans = [(name, start - START_S, end - START_S) for name, start, end in found.spans()]
    assert spans == [("train", 0, 2), ("eval", 2, 4), ("train", 4, 5)]
    assert not found.notes("warning")


def test_the_order_of_rows_does_not_matter():
    header, *rows = fixtures.marker_csv(800).splitlines()
    random.Random(0).shuffle(rows)
    shuffled = load(lines(header, *rows), [70_000, 100_000])
    assert shuffled.spans() == load(fixtures.marker_csv(800)).spans()


def test_markers_that_wait_for_late_ones_still_show_while_the_file_grows():
    text = fixtures.shared_markers(3)
    assert load(text, finish=False).spans() == load(text).spans()
    assert [name for name, _, _ in load(text).spans()] == ["train", "forward"] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_scripts_may_write_time_each_their_own_way(order):
    rows = [f"{START_S},eval_start", "2025-03-15T01:59:55+02:00,eval_end"][::order]
    assert load(lines("time,marker", *rows)).spans() == [("eval", START_S, START_S + 5)]


@pytest.mark.parametrize(("steps", "names"), [(150, 150), (300, 1)])
def test_counters_in_many_names_are_folded(steps, names):
    found = marks(*(f"step_{i}_{edge}" for i in range(steps) for edge in ("start", "end")))
    assert (len(found.intervals), found.intervals["name"].nunique()) == (steps, names)
    assert ("digits were dropped" in found.notes("assumed")) == (names == 1)


@pytest.mark.parametrize("header", ["time,marker", fixtures.RECORDER_HEADER])
@pytest.mark.parametrize("finish", [True, False])
def test_a_recording_may_hold_only_its_header(header, finish):
    found = load(lines(header), finish=finish)
    assert found.samples.empty
    assert found.info.preview.columns == header.split(",")


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=30), st.integers(0, 30))
def test_pairing_in_bulk_agrees_with_a_stack(edges, cut):
    stacks, wanted = {0: [], 1: [], 2: []}, set()
    for at, (name, starts) in enumerate(edges):
        if starts:
            stacks[name].append(at)
        elif stacks[name]:
            wanted.add((stacks[name].pop(), at))

    texts = [f"{name}_{edge}" for name in "abc" for edge in ("end", "start")]
    codes = np.array([2 * name + starts for name, starts in edges], np.int64)
    rows, got = np.arange(len(edges)), set()
    reader = PhaseReader(False, SourceInfo(""), ReadContext())
    for part in (slice(cut), slice(cut, None)):
        found = reader.read(rows[part] * 1.0, codes[part], texts, rows[part]).intervals
        got |= set() if found is None else set(zip(found["start_s"], found["end_s"], strict=True))
    assert got == wanted
    still_open = [it.start_s for it in reader.still_open(99)]
    assert still_open == sorted(at for stack in stacks.values() for at in stack)
