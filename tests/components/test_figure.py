"""What one view of a run draws."""

import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.browser.pages import power_csv
from wattline.analysis.timeline import Adjustments
from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.components.chart.figure import Screen, round_ticks
from wattline.components.chart.run_figure import run_figure
from wattline.components.chart.view import View
from wattline.store.paths.one_run import read_paths

SCREEN = Screen(870)


def unpacked(packed):
    return np.frombuffer(base64.b64decode(packed["bdata"]))


def draw(timeline, query=""):
    return run_figure(timeline, [], View.parse(query), SCREEN, lambda _quantity: None)


def line(figure, row=0, raw=False):
    trace = figure.data[figure.meta["rows"][row]["lines"][0]["trace"] - raw]
    return unpacked(trace["x"]), unpacked(trace["y"])


@pytest.fixture
def figure_of(tmp_path):
    def figure_of(files, query=""):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        with read_paths([tmp_path], Adjustments()) as timeline:
            return draw(timeline, query)

    return figure_of


@pytest.fixture(scope="module")
def example(example_folder):
    with read_paths([example_folder], Adjustments()) as timeline:
        yield timeline


@pytest.mark.parametrize("query", ["", "x=energy", "x=clock&from=30000&to=34000"])
def test_a_spike_and_a_dip_of_one_sample_are_drawn(figure_of, query):
    readings = [200] * 50_000
    readings[31_234], readings[31_236] = 690, 20
    _, y = line(figure_of({"gpu.csv": power_csv(readings)}, query))
    assert (y.min(), y.max()) == (20, 690)
    assert len(y) < 2 * SCREEN.plot_px


def test_a_hole_breaks_the_line(figure_of):
    rows = [f"{1_750_000_000 + t},100\n" for t in (*range(20), *range(500, 520))]
    x, y = line(figure_of({"gpu.csv": "timestamp,power_w\n" + "".join(rows)}))
    (gap,) = np.flatnonzero(np.isnan(y))
    assert (x[gap - 1], x[gap + 1]) == (19, 500)


@pytest.mark.parametrize("counter", ["step", "epoch"])
@pytest.mark.parametrize("query", ["", "x=step"])
def test_a_restart_keeps_every_point_and_breaks_the_line(figure_of, counter, query):
    log = power_csv(["1,0.9", "2,0.8", "3,0.7", "2,0.85", "3,0.75"], f"timestamp,{counter},loss")
    _, y = line(figure_of({"log.csv": log}, query))
    np.testing.assert_array_equal(y, [0.9, 0.8, 0.7, np.nan, 0.85, 0.75])


def test_smoothing_is_debiased_and_leaves_the_raw_curve(figure_of):
    log = "step,loss\n" + "".join(f"{step},{2 + step % 2}\n" for step in range(100))
    figure = figure_of({"log.csv": log}, "smooth=0.5")
    assert line(figure)[1][:2] == pytest.approx([2, (0.5 * 2 + 3) / 1.5])
    assert set(line(figure, raw=True)[1]) == {2, 3}


def test_files_of_unlike_length_each_fill_the_width(figure_of):
    log = "".join(f"2021-08-01 1{hour}:00:00 step {hour} loss=0.{9 - hour}\n" for hour in range(5))
    files = {"gpu.csv": power_csv([100] * 60), "train.log": log}
    figure = figure_of(files)
    assert [line(figure, row)[0][[0, -1]].tolist() for row in (0, 1)] == [[0, 100], [0, 100]]
    assert [row.remark for row in figure.rows] == ["over 59.0 s", "over 4 h"]
    assert line(figure_of(files, "x=elapsed"))[0][-1] == 59


def test_loose_metrics_are_withheld_along_energy(figure_of):
    files = {"gpu.csv": power_csv([100] * 60), "log.csv": "step,loss\n1,0.5\n2,0.4\n"}
    row = figure_of(files, "x=energy").rows[1]
    assert not row.lines
    assert "withheld" in row.remark


def test_too_many_blocks_become_stripes_of_their_share(figure_of):
    rows = ["100,train", "100,train", "100,train", "100,eval"] * 3000
    figure = figure_of({"gpu.csv": power_csv(rows, "timestamp,power_w,phase")})
    (phases,) = figure.meta["phases"]
    starts, ends, labels = (unpacked(phases["bands"][key]) for key in ("starts", "ends", "labels"))
    assert phases["striped"]
    assert len(starts) < SCREEN.plot_px / 2
    assert (ends - starts)[labels == 1].sum() == pytest.approx(3000, abs=2)


def counted_run(points=20_000):
    """The batch doubles half way, and power and loss each have one spike."""
    tokens = np.cumsum(np.where(np.arange(points) < points / 2, 100, 200))
    rows = [f"{n + 1},{tokens[n]},{9 if n == 12_345 else 2}" for n in range(points)]
    readings = [690 if n == 15_000 else 200 for n in range(points)]
    return {"gpu.csv": power_csv(readings), "log.csv": power_csv(rows, "time,step,tokens,loss")}


@pytest.mark.parametrize("view", ["", "logx=1", "logx=1&from=0&to=2.5e6", "from=1e6&to=2.5e6"])
def test_every_spike_lies_at_its_count(figure_of, view):
    figure = figure_of(counted_run(), f"x=tokens&smooth=0&{view}")
    for row, wanted in enumerate([(2_000_200, 690), (1_469_200, 9)]):
        x, y = line(figure, row)
        assert (x[y.argmax()], y.max()) == pytest.approx(wanted, rel=1e-4)
        assert len(y) < 2 * SCREEN.plot_px
    assert figure.layout["xaxis"]["title"]["text"] == "Tokens"
    if "logx" in view:
        assert (figure.layout["xaxis"]["type"], figure.start) == ("log", 100)
        assert line(figure, 1)[0][:3].tolist() == [100, 200, 300]


def test_a_count_is_the_axis_of_a_table_with_no_steps(figure_of):
    log = "flops,loss\n" + "".join(f"{n}e20,{1 / n}\n" for n in range(1, 11))
    assert figure_of({"log.csv": log}).meta["range"] == [1e20, 1e21]
    assert figure_of({"log.csv": log}, "x=flops&from=2e20&to=4e20").meta["range"] == [2e20, 4e20]


def test_a_range_of_energy_is_addressed_in_watt_hours(figure_of):
    before = PAGE_ENERGY_UNIT.set("J")
    figure = figure_of({"gpu.csv": power_csv([360] * 100)}, "x=energy&from=1&to=2")
    PAGE_ENERGY_UNIT.reset(before)
    assert figure.meta["range"] == [3600, 7200]
    assert np.diff(line(figure)[0]) == pytest.approx(360)


@given(st.floats(-6, 6), st.floats(0.01, 12), st.integers(105, 300))
def test_labels_of_a_logarithmic_axis_stand_apart(low, decades, height_px):
    spacing, high = (
        round_ticks(low, low + decades, height_px / 24, log=True)["dtick"],
        low + decades,
    )
    if spacing == "D2":
        ticks = np.log10(np.outer(10.0 ** np.arange(-7, 19), [1, 2, 5])).ravel()
    elif isinstance(spacing, str):
        step = float(spacing.removeprefix("L"))
        ticks = np.log10(step * (np.ceil(10**low / step) + np.arange(100)))
    else:
        ticks = np.arange(-7, 19) * spacing
    shown = ticks[(ticks >= low - 1e-9) & (ticks <= high + 1e-9)]
    assert len(shown) >= 1 + isinstance(spacing, str)
    assert (np.diff(shown) * height_px / decades > 12).all()


def test_the_time_axis_keeps_its_last_label(figure_of):
    figure = figure_of({"gpu.csv": power_csv([100] * 7201)}, "x=clock&from=0&to=20")
    assert figure.layout["xaxis"]["tickvals"][-1] == 20
    assert figure.layout["xaxis"]["ticktext"][-1].strip() == "15:07:00"


def test_a_narrow_legend_goes_on_to_further_lines(tmp_path):
    rows = [f"{1_750_000_000 + t},node{gpu},0,100\n" for t in range(9) for gpu in range(8)]
    (tmp_path / "gpu.csv").write_text("timestamp,host,gpu,power_w\n" + "".join(rows))
    with read_paths([tmp_path], Adjustments()) as timeline:
        figure = run_figure(timeline, [], View(), Screen(360), lambda _quantity: None)
    (header,) = (each["text"] for each in figure.annotations)
    assert all(each.label in header for each in figure.rows[0].lines)
    assert figure.meta["rows"][0]["top"] == 28 + 16 * header.count("<br>") > 28


VALUES = st.sampled_from(
    ["", "0", "1", "-5", "1e17", "-1e17", "1e-9", "nan", "50", "step", "clock", "energy", "loss"]
)


@given(
    st.dictionaries(
        st.sampled_from(["x", "from", "to", "last", "row", "smooth", "log", "logx"]), VALUES
    )
)
def test_any_address_gives_a_chart(example, view):
    figure = draw(example, "&".join(f"{key}={value}" for key, value in view.items()))
    start, end = figure.meta["range"]
    assert start < end
