from datetime import UTC, datetime

import numpy as np
import pytest

from tests.analysis.build import T0, intervals, series, source, steady, together
from wattline.analysis.findings.warnings import alignment_warnings


def power(*tables, start_s=T0, **options):
    return source(steady(600, start_s=start_s), *tables, name="gpu.csv", **options)


def log(start_s, **options):
    keys = {"time_s": start_s + np.array([0.0, 200, 400]), "step": [1, 2, 3]}
    return source(series("loss", [3.0, 2, 1], **keys), name="train.log", **options)


def clockless(**keys):
    return source(series("loss", [3.0, 2, 1], **keys), name="train.log", clock="none")


def placed(timeline):
    return timeline.alignment.mode, timeline.metrics[0].curve.at(slice(None)).tolist()


def stamp(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def test_one_source_needs_no_alignment():
    assert placed(together(log(T0))) == (None, [0, 200, 400])


def test_by_clock_in_either_order():
    for timeline in (together(power(), log(T0 + 50)), together(log(T0 + 50), power())):
        assert placed(timeline) == ("clock", [50, 250, 450])
        assert timeline.joined(timeline.metrics[0])
        assert alignment_warnings(timeline) == []


def test_the_timeline_starts_with_the_earliest_source():
    timeline = together(power(), log(T0 - 50))
    assert (timeline.extent, timeline.clock_at(0).timestamp()) == ((0, 650), T0 - 50)


def test_sources_that_do_not_overlap_are_only_laid_side_by_side():
    sources = power(intervals([("eval", T0, T0 + 9)])), log(T0 - 4 * 365.25 * 86_400)
    timeline = together(*sources)
    assert placed(timeline) == ("start", [0, 200, 400])
    assert "4.0 years earlier" in alignment_warnings(timeline)[0]
    metric = timeline.metrics[0]
    assert not timeline.joined(metric)
    assert not timeline.group_of(metric.placement).shaded
    confirmed = together(*sources, one_run=True)
    assert confirmed.joined(confirmed.metrics[0])


def test_a_manual_offset():
    timeline = together(
        power(), log(0, clock="relative"), offsets={"train.log": {"gpu.csv": T0 + 30}}
    )
    assert placed(timeline) == ("manual", [30, 230, 430])
    assert timeline.joined(timeline.metrics[0])


@pytest.mark.parametrize("hours", [-8, 2, 5.5, 5.75])
def test_a_time_zone_is_suggested_and_not_applied(hours):
    sources = power(clock="local"), log(T0 + 50 + hours * 3600, clock="local")
    timeline = together(*sources)
    suggestion = timeline.metrics[0].placement
    assert (suggestion.mode, suggestion.zone.shifts_s) == ("start", (-hours * 3600,))
    assert "time zone" in alignment_warnings(timeline)[1]
    accepted = together(*sources, offsets={"train.log": {"gpu.csv": suggestion.zone.shifts_s[0]}})
    assert placed(accepted)[1] == [50, 250, 450]


def test_a_log_with_no_zone_is_read_in_the_other_files():
    timeline = together(power(utc_offset_s=7200), log(T0 + 7250, clock="local"))
    assert placed(timeline) == ("clock", [50, 250, 450])
    assert "no zone" in timeline.metrics[0].placement.text
    assert timeline.clock_at(0).strftime("%H:%M") == "03:33"


@pytest.mark.parametrize(
    ("power_s", "log_s", "clock"),
    [
        (stamp(2025, 9, 15, 12), stamp(2000, 9, 15, 12, 1), "no_year"),
        (stamp(2025, 2, 28, 23, 59, 30), stamp(2000, 3, 1, 0, 0, 30), "no_year"),
        (stamp(2025, 12, 31, 23, 59, 30), stamp(2000, 1, 1, 0, 0, 30), "no_year"),
        (stamp(2025, 9, 15, 12), 12 * 3600 + 60, "no_date"),
        (stamp(2025, 9, 15, 23, 59, 30), 30, "no_date"),
    ],
)
def test_a_log_with_no_year_or_date_takes_the_nearest(power_s, log_s, clock):
    timeline = together(power(start_s=power_s, clock="local"), log(log_s, clock=clock))
    assert placed(timeline) == ("clock", [60, 260, 460])
    assert "is assumed" in timeline.metrics[0].placement.text


def marks(name):
    return intervals([(name, T0 + 100 * i, T0 + 100 * i + 10) for i in range(5)])


def test_steps_are_tied_to_step_markers():
    timeline = together(power(marks("train_step")), clockless(step=[1, 2, 5]))
    assert placed(timeline) == ("steps", [10, 110, 410])
    assert timeline.joined(timeline.metrics[0])


@pytest.mark.parametrize("first", [0, 1])
def test_epochs_are_tied_to_epoch_markers_however_they_are_numbered(first):
    timeline = together(power(marks("epoch")), clockless(epoch=first + np.arange(3)))
    assert placed(timeline) == ("steps", [10, 110, 210])


@pytest.mark.parametrize("tables", [[], [marks("train_step")]])
def test_steps_with_no_or_too_few_markers_are_stretched(tables):
    timeline = together(power(*tables), clockless(step=[0, 100, 400]))
    assert placed(timeline) == ("stretch", [0, 150, 600])
    assert not timeline.joined(timeline.metrics[0])


def test_with_no_clock_at_all_the_axis_is_steps():
    timeline = together(clockless(step=[10, 20, 30]))
    assert (timeline.alignment.unit, timeline.duration_s) == ("steps", None)
    assert placed(timeline)[1] == [10, 20, 30]
