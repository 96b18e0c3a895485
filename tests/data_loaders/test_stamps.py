from datetime import UTC, datetime, timedelta

import pytest

from tests.data_loaders.fixtures import lines
from tests.data_loaders.loading import load

MOMENTS = [datetime(2024, 3, 5, 22, 59, 58, tzinfo=UTC) + timedelta(seconds=n) for n in range(4)]
DAY_S = datetime(2024, 3, 5, tzinfo=UTC).timestamp()
YEAR_2000_S = DAY_S - datetime(2000, 3, 5, tzinfo=UTC).timestamp()


def both(stamps, separator=",", **choices):
    table = lines(f"time{separator}power_w", *(f"{stamp}{separator}100" for stamp in stamps))
    log = lines(*(f"{stamp} step {n} loss 0.5" for n, stamp in enumerate(stamps)))
    return load(table, **choices), load(log, **choices)


@pytest.mark.parametrize(
    ("spelling", "clock", "shift_s"),
    [
        ("%Y-%m-%d %H:%M:%S", "local", 0),
        ("%Y-%m-%d %H:%M:%S,250", "local", 0.25),
        ("%Y/%m/%d %H:%M:%S.25", "local", 0.25),
        ("%Y.%m.%d %H:%M:%S:250", "local", 0.25),
        ("%Y-%m-%d_%H-%M-%S", "local", 0),
        ("%Y-%m-%d-%H-%M-%S", "local", 0),
        ("%Y-%m-%d:%H:%M:%S", "local", 0),
        ("%Y年%m月%d日 %H:%M:%S", "local", 0),
        ("%y-%m-%d %H:%M:%S", "local", 0),
        ("%y/%m/%d %H:%M:%S", "local", 0),
        ("%y-%m-%d_%H-%M-%S", "local", 0),
        ("%m/%d/%y %I:%M:%S %p", "local", 0),
        ("%m/%d/%Y %H:%M:%S", "local", 0),
        ("%d.%m.%Y %H:%M:%S", "local", 0),
        ("%d.%m.%y %H:%M:%S", "local", 0),
        ("%d-%m-%Y %H:%M:%S", "local", 0),
        ("%d-%b-%y %H:%M:%S", "local", 0),
        ("%a %b %d %H:%M:%S %Y", "local", 0),
        ("%a %b %d %H:%M:%S CET %Y", "local", 0),
        ("%Y%m%d_%H%M%S", "local", 0),
        ("%Y%m%d%H%M%S", "local", 0),
        ("%y%m%d_%H%M%S", "local", 0),
        ("%Y%m%d-%H%M%S.250", "local", 0.25),
        ("%Y%m%d %H:%M:%S", "local", 0),
        ("%Y%m%dT%H%M%SZ", "utc", 0),
        ("%a %b %d %H:%M:%S UTC %Y", "utc", 0),
        ("%d/%b/%Y:%H:%M:%S +0000", "utc", 0),
        ("%Y-%m-%dT%H:%M:%S,250000000+01:00", "utc", 0.25 - 3600),
        ("%Y-%m-%d %H:%M:%S -0530", "utc", 19_800),
        ("%m-%d %H:%M:%S", "no_year", -YEAR_2000_S),
        ("%m/%d %H:%M:%S", "no_year", -YEAR_2000_S),
        ("%d.%m %H:%M:%S", "no_year", -YEAR_2000_S),
        ("%b %d %H:%M:%S", "no_year", -YEAR_2000_S),
        ("%H:%M:%S", "no_date", -DAY_S),
        ("%I:%M:%S %p", "no_date", -DAY_S),
    ],
)
def test_a_spelling_gives_the_same_moment_in_a_table_and_in_a_log(spelling, clock, shift_s):
    table, log = both([f"{moment:{spelling}}" for moment in MOMENTS])
    wanted = [moment.timestamp() + shift_s for moment in MOMENTS]
    assert table.samples["time_s"].tolist() == pytest.approx(wanted, abs=1e-6, rel=0)
    assert log.metrics["time_s"].tolist() == table.samples["time_s"].tolist()
    assert table.info.clock == log.info.clock == clock
    assert table.notes("warning") == log.notes("warning")


def test_a_short_year_that_could_be_the_day_is_stated_and_can_be_chosen():
    assert all("year/month/day" in it.notes("warning") for it in both(["24-03-15 10:00:00"]))
    table, log = both(["24-03-15 00:00:00"], date_order="dmy")
    wanted = datetime(2015, 3, 24, tzinfo=UTC).timestamp()
    assert table.samples["time_s"][0] == log.metrics["time_s"][0] == wanted


def test_the_next_day_shows_where_the_short_year_is():
    table, log = both(["14-03-25 23:59:59", "15-03-25 00:00:00"])
    wanted = datetime(2025, 3, 15, tzinfo=UTC).timestamp()
    assert table.samples["time_s"][1] == log.metrics["time_s"][1] == wanted
    assert not table.notes("warning") + log.notes("warning")


@pytest.mark.parametrize(
    "ending",
    [
        "[%H:%M:%S]",
        "(%H:%M:%S)",
        "- %H:%M:%S",
        "[%m-%d %H:%M:%S]",
        "at %H:%M:%S",
        "@ %H:%M:%S",
        "| %Y-%m-%d %H:%M:%S",
    ],
)
def test_a_stamp_may_end_its_line(ending):
    found = load(lines(*(f"step {n} loss 0.5 {at:{ending}}" for n, at in enumerate(MOMENTS))))
    assert (found.metrics["time_s"] % 86_400).tolist() == [82_798, 82_799, 82_800, 82_801]
    assert set(found.metrics["name"]) == {"loss"}


@pytest.mark.parametrize("ending", ["eta [0:10:0{}]", "took 0:10:0{}", "(0:10:0{})"])
def test_a_duration_at_the_end_of_a_line_is_no_clock(ending):
    found = load(lines(*(f"step {n} loss 0.5 {ending.format(n % 3)}" for n in range(9))))
    assert found.info.clock == "none"


def test_the_year_can_be_chosen_to_come_first():
    table, log = both(["24/03/15 00:00:00"], date_order="ymd")
    assert table.samples["time_s"][0] == log.metrics["time_s"][0] == DAY_S + 10 * 86_400
