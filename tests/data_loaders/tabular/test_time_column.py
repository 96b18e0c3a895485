import pytest

from tests.data_loaders.fixtures import START_S, at, lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError


def timed(*cells, name="time", cuts=(), **choices):
    return load(lines(f"{name};power_w", *(f"{cell};100" for cell in cells)), cuts, **choices)


@pytest.mark.parametrize(
    ("spelling", "clock"),
    [
        ("2025-03-14 23:59:50.25", "local"),
        ("2025/03/14 23:59:50.250", "local"),
        ("2025-03-14 23:59:50,250", "local"),
        ("14.03.2025 23:59:50.25", "local"),
        ("3/14/25 11:59:50.25 PM", "local"),
        ("14-Mar-2025 23:59:50.25", "local"),
        ("Fri Mar 14 23:59:50.25 CET 2025", "local"),
        ("20250314_235950.25", "local"),
        ("2025-03-14T23:59:50.25Z", "utc"),
        ("2025-03-14T18:59:50.25-05:00", "utc"),
        ("Sat, 15 Mar 2025 05:29:50.25 +0530", "utc"),
        ("Fri Mar 14 11:59:50.25 PM UTC 2025", "utc"),
        ("1741996790.25", "utc"),
        ("1741996790250", "utc"),
        ("1741996790250000", "utc"),
        ("1741996790250000000", "utc"),
    ],
)
def test_spellings_of_one_moment(spelling, clock):
    found = timed(spelling)
    assert found.samples["time_s"].tolist() == pytest.approx([START_S + 0.25], abs=1e-5, rel=0)
    assert found.info.clock == clock


def test_a_zone_is_applied_once():
    found = timed("2025-03-15T07:59:50+08:00", "2025-03-14T23:59:51Z")
    assert found.samples["time_s"].tolist() == [START_S, START_S + 1]
    assert found.info.utc_offset_s == 8 * 3600


def test_time_since_boot_is_not_1970():
    assert timed(86_400.5, 86_401.5).info.clock == "relative"


@pytest.mark.parametrize(
    ("cells", "clock"),
    [(("23:59:59", "00:00:01"), "no_date"), (("Dec 31 23:59:59", "Jan 1 00:00:01"), "no_year")],
)
def test_time_runs_on_past_midnight(cells, clock):
    found = timed(*cells)
    assert (found.samples["time_s"].diff()[1], found.info.clock) == (2, clock)


def test_large_steps_with_no_unit_are_asked_about():
    with pytest.raises(LoadError, match="Choose the time unit") as refusal:
        timed(0, 500, 1000)
    assert refusal.value.preview.columns == ["time", "power_w"]
    assert timed(0, 500, 1000, time_unit="ms").samples["time_s"].tolist() == [0, 0.5, 1]
    assert timed(0, 500, 1000, name="elapsed_ms").samples["time_s"].tolist() == [0, 0.5, 1]


def test_times_that_a_spreadsheet_cut_short_are_refused():
    with pytest.raises(LoadError, match=r"'52:42\.8', which is not a full time"):
        timed("52:42.8", "52:43.0")


def test_an_open_date_order_is_stated_and_can_be_chosen():
    assert "read as month/day" in timed("03/04/2025 10:00:00").notes("warning")
    chosen = timed("03/04/2025 10:00:00", date_order="dmy")
    assert chosen.samples["time_s"][0] == timed("2025-04-03 10:00:00").samples["time_s"][0]
    assert not chosen.notes("warning")


@pytest.mark.parametrize("day", [2, 12])
def test_a_late_date_settles_the_order(day):
    seconds = [(day - 14) * 86_400 + second for second in range(-4000, 20)]
    found = timed(*(f"{at(second):%d/%m/%Y %H:%M:%S}" for second in seconds), cuts=[70_000])
    assert (found.samples["time_s"] - START_S).tolist() == seconds
    assert not found.notes("warning")


def test_with_no_time_samples_are_counted_until_the_interval_is_given():
    text = lines("index, power.draw [W]", *["0, 50 W", "1, 60 W"] * 2)
    counted, spaced = load(text), load(text, interval_s=0.5)
    assert (counted.info.clock, counted.samples["time_s"].tolist()) == ("none", [0, 0, 1, 1])
    assert (spaced.info.clock, spaced.samples["time_s"].tolist()) == ("relative", [0, 0, 0.5, 0.5])


@pytest.mark.parametrize("cells", [("00:14", "00:15", "00:16"), ("0:01:14", "0:01:12", "0:01:15")])
def test_how_long_each_epoch_took_is_no_time_of_day(cells):
    rows = [f"{epoch},0.5,{cell}" for epoch, cell in enumerate(cells)]
    assert load(lines("epoch,loss,time", *rows)).info.clock == "none"


def test_nor_is_it_the_clock_of_an_epochs_mean_power():
    rows = ["1,0.5,200,30.1", "2,0.4,210,29.5", "3,0.3,205,30.2"]
    assert load(lines("epoch,loss,power_w,time_s", *rows)).info.clock == "none"


def test_minutes_and_seconds_may_lack_their_leading_zero():
    assert timed("10:0:9.5", "10:1:10.5").samples["time_s"].tolist() == [36_009.5, 36_070.5]


def test_a_count_of_samples_is_no_clock():
    found = load(lines("step,samples,loss", *(f"{n},{64 * n},0.{9 - n}" for n in range(1, 9))))
    assert found.info.clock == "none"
