import io

import numpy as np
import pandas as pd
import pytest

from tests.analysis.build import T0, intervals, run, samples, series, source, steady, together
from wattline.data_loaders.tables import OpenInterval
from wattline.reports import export
from wattline.reports.export import TABLES, export_table


def table(timeline, name, file_format="parquet"):
    data = io.BytesIO(b"".join(export_table(timeline, name, file_format)))
    return pd.read_csv(data) if file_format == "csv" else pd.read_parquet(data)


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_every_reading_comes_back_a_batch_at_a_time(file_format, monkeypatch):
    monkeypatch.setattr(export, "BATCH_ROWS", 64)
    times_s, power_w = T0 + np.arange(1000) // 3, np.arange(1000.0)
    memory_mib = np.where(np.arange(1000) % 30 == 0, power_w, np.nan)
    timeline = run(samples(times_s, power_w=power_w, memory_mib=memory_mib), steady(4, 9, T0, "1"))
    frame = table(timeline, "samples", file_format)
    assert frame.power_w.tolist() == [*power_w, *[9] * 5]
    np.testing.assert_array_equal(frame.memory_mib[:1000], memory_mib)
    assert frame.elapsed_s[:1000].tolist() == (times_s - T0).tolist()
    pieces = list(export_table(timeline, "samples", file_format))
    assert max(map(len, pieces[:-1])) < sum(map(len, pieces)) / 10


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"clock": "utc", "utc_offset_s": -12_600}, "2025-09-14 22:03:20.000000-03:30"),
        ({"clock": "local"}, "2025-09-15 01:33:20.000000"),
        ({"clock": "no_year"}, "09-15 01:33:20.000000"),
        ({"clock": "no_date"}, "01:33:20.000000"),
    ],
)
def test_the_clock_says_only_what_the_file_did(options, text):
    assert table(run(steady(1, start_s=T0), **options), "samples").clock_time[0] == text


def test_times_are_not_invented():
    assert table(run(steady(1), clock="relative"), "samples").clock_time.isna().all()
    assert table(run(steady(1), clock="none"), "samples").elapsed_s.isna().all()
    log = source(series("loss", [2.0, 1.0], step=[1, 2]), clock="none")
    frame = table(together(source(steady(9, start_s=T0), name="power"), log), "metrics")
    assert frame[["elapsed_s", "clock_time"]].isna().all(axis=None)
    assert frame.step.tolist() == [1, 2]


def test_a_logged_nan_is_not_an_empty_cell():
    timeline = run(series("loss", [2.0, np.nan], step=[1, 2]), clock="none")
    last = b"".join(export_table(timeline, "metrics", "csv")).splitlines()[-1]
    assert last.endswith(b",,2,,nan,false")


def test_phases_have_their_energy_and_an_open_one_is_marked():
    marks = intervals([("train", 0, 4), ("train", 20, 25)])
    still_open = [OpenInterval("eval", 8, 10, False)]
    frame = table(run(steady(10), marks, open_intervals=still_open), "phases")
    assert frame[["kind", "seconds", "ended"]].to_numpy().tolist() == [
        ["train", 4, True],
        ["train", 5, True],
        ["eval", 2, False],
    ]
    np.testing.assert_array_equal(frame.energy_j, [400, np.nan, 200])


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", '=a","\n=b'])
def test_a_spreadsheet_does_not_run_names(name):
    timeline = run(series(name, [-1.5], time_s=[0.0]), intervals([(name, 0, 1)]), name=name)
    for each in ("metrics", "phases"):
        assert table(timeline, each, "csv")[["source", "name"]].eq("'" + name).all(axis=None)
        assert table(timeline, each).name.tolist() == [name]
    assert table(timeline, "metrics", "csv").value.tolist() == [-1.5]


def test_simulated_rows_say_so():
    assert table(run(steady(2), simulated=True), "samples", "csv").simulated.tolist() == [True] * 3


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_an_empty_table_has_its_columns(name, file_format):
    frame = table(together(), name, file_format)
    assert frame.empty
    assert "elapsed_s" in frame


@pytest.mark.parametrize("arguments", [("facts", "csv"), ("samples", "xlsx")])
def test_an_unknown_choice_is_refused_before_any_bytes(arguments):
    with pytest.raises(ValueError, match="must be"):
        export_table(together(), *arguments)
