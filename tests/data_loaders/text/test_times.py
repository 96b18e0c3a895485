from datetime import UTC, datetime

import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.tables import OpenInterval


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def stamped(*stamps):
    return "".join(f"{stamp} step {n} loss 0.5\n" for n, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("stamp", "clock"),
    [
        ("2024-03-21 17:05:46,000 - INFO -", "local"),
        ("[2024/03/21 17:05:46]", "local"),
        ("21.03.2024 17:05:46", "local"),
        ("03/21/2024 05:05:46 PM", "local"),
        ("Thu Mar 21 17:05:46 2024", "local"),
        ("21 March 2024, 17:05:46", "local"),
        ("2024-03-21T17:05:46Z", "utc"),
        ("2024-03-21 12:05:46 -0500", "utc"),
        ("2024-03-21T18:05:46.000+01:00", "utc"),
        ("1711040746.0", "utc"),
    ],
)
def test_date_spellings(stamp, clock):
    result = read(stamped(stamp))
    assert result.metrics.time_s.tolist() == [seconds(2024, 3, 21, 17, 5, 46)]
    assert (result.info.clock, result.info.notes) == (clock, {})


def test_an_ambiguous_date_is_stated_and_can_be_chosen():
    text = stamped("01/02/2024 10:00:00")
    guessed, chosen = read(text), read(text, date_order="dmy")
    assert guessed.metrics.time_s[0] == seconds(2024, 1, 2, 10)
    assert [note.kind for note in guessed.info.notes.values()] == ["warning"]
    assert (chosen.metrics.time_s[0], chosen.info.notes) == (seconds(2024, 2, 1, 10), {})


def test_a_late_date_settles_the_earlier_ones():
    result = read(stamped("12/02/2024 10:00:00", "13/02/2024 10:00:00"), cuts=[1])
    assert result.metrics.time_s.tolist() == [seconds(2024, 2, 12, 10), seconds(2024, 2, 13, 10)]
    assert not result.info.notes


@pytest.mark.parametrize(
    ("stamps", "clock"),
    [
        (("[23:59:58]", "[00:00:01]"), "no_date"),
        (("[12/31 23:59:58]", "[01/01 00:00:01]"), "no_year"),
    ],
)
def test_time_runs_on_past_midnight(stamps, clock):
    result = read(stamped(*stamps), cuts=[1])
    assert (result.metrics.time_s.diff()[1], result.info.clock) == (3, clock)


def test_a_stamp_on_an_earlier_line_counts():
    text = "".join(f"[2024-03-21 10:0{n}:00][INFO]\nEpoch {n}\nloss: 0.5\n" for n in (1, 2, 3))
    times = read(text, cuts=[3]).metrics.time_s
    assert times.tolist() == [seconds(2024, 3, 21, 10, n) for n in (1, 2, 3)]


def test_set_up_stamps_give_no_clock():
    result = read("2024-03-21 10:00:00 loading\n2024-03-21 10:00:05 ready\n" + stamped("", "", ""))
    assert result.info.clock == "none"
    assert result.metrics.time_s.isna().all()


def phases(*lines):
    text = "".join(f"[{at // 3600}:{at // 60 % 60:02}:{at % 60:02}] {it}\n" for at, it in lines)
    return read(text).spans()


def test_a_line_reports_the_work_since_the_line_before():
    assert phases(
        (0, "step 1 loss 0.5"),
        (10, "step 2 loss 0.5"),
        (14, "val loss 0.5"),
        (20, "step 3 loss 0.5"),
    ) == [("train", 0, 10), ("eval", 10, 14), ("train", 14, 20)]


def test_an_announced_evaluation_starts_there():
    assert phases(
        (0, "step 1 loss 0.5"), (10, "step 2 loss 0.5"), (12, "Evaluating..."), (14, "acc: 0.5")
    ) == [("train", 0, 10), ("eval", 12, 14)]


@pytest.mark.parametrize(("at", "step"), [(5000, 4), (30, 1)], ids=["silence", "restart"])
def test_a_stretch_bridges_no_silence_or_restart(at, step):
    lines = [(0, 1), (10, 2), (20, 3), (at, step), (at + 10, step + 1)]
    found = phases(*((at, f"step {step} loss 0.5") for at, step in lines))
    assert found == [("train", 0, 20), ("train", at, at + 10)]


def test_a_growing_log_gives_rows_and_its_open_stretch_at_once():
    text = "".join(f"[00:00:0{n}] step {n} loss 0.5\n" for n in (1, 2))
    growing, ended = read(text, finish=False), read(text)
    assert growing.metrics["step"].tolist() == [1, 2]
    assert growing.info.open_intervals == [OpenInterval("train", 1, 2, inferred=True)]
    assert ended.intervals.to_numpy().tolist() == [["train", 1, 2, True]]
    assert ended.info.open_intervals == []
