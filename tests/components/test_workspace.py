"""The workspace's filter, order, exports and curves, asked of the server without a browser."""

import base64
import csv
import io
from statistics import mean, stdev

import numpy as np
import pytest
from pytest import approx

from tests.example_sweep import example_runs
from tests.reports.test_sweep import trial
from tests.server.callbacks import callbacks, fire
from tests.server.clients import ok
from tests.store.sweeps import host_sweep, train_log, write
from wattline.components.chart.palette import ALARM
from wattline.components.chart.view import Query
from wattline.components.dashboard import create_dashboard
from wattline.components.workspace import curves as run_curves
from wattline.components.workspace.curves import mean_and_deviation
from wattline.components.workspace.plots import SweepPlots
from wattline.components.workspace.state import Workspace
from wattline.live.watched.watcher import Watcher
from wattline.reports.sweep import Sweep
from wattline.server.settings import Settings
from wattline.server.site import Site

RUNS = example_runs()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    site = Site(Settings(data_dir=folder / "data"))
    others = {"BERT-11": {"a.log": b"step 1 loss=2\nstep 2 loss=1\n"}, "broken": {"x": b""}}
    others["BERT-2"] = {"a.log": b"step 1 loss=9\nstep 2 loss=8\n"}
    for name, files in (others | {run.name: run.files for run in RUNS}).items():
        for path, content in files.items():
            (folder / path).write_bytes(content)
        site.library.runs.create(name, {path: folder / path for path in files}, project="lab")
    assert not any(listed.pending for listed in site.catalog.listing(wait_s=120))
    return create_dashboard(site).server.test_client()


def table(client, query):
    return list(csv.DictReader(io.StringIO(client.get(f"/api/sweep.csv?{query}").text)))


def chart(client, query):
    (callback,) = (each for each in callbacks(client) if "compare-chart" in each["output"])
    answer = ok(fire(client, callback, {"query": query, "screen": {"width": 900}}))
    return answer["response"]["compare-chart"]["figure"]


def unpacked(array):
    return np.frombuffer(base64.b64decode(array["bdata"]))


def test_the_groups_have_the_generator_s_figures(client):
    rows = table(client, "q=sweep/")
    assert len(rows) == 6
    for row in rows:
        wanted = int(row["config.width"]), float(row["config.Power limit (W)"])
        runs = [r for r in RUNS if (r.width, r.power_limit_w) == wanted and not r.failed]
        assert (row["runs"], int(row["averaged"]), row["simulated"]) == ("3", len(runs), "True")
        for column, figure in (("best", "best_auc"), ("energy_j",) * 2, ("duration_s",) * 2):
            values = [getattr(run, figure) for run in runs]
            assert float(row[f"{column}_mean"]) == approx(mean(values), rel=1e-6)
            assert float(row[f"{column}_sd"]) == approx(stdev(values), rel=1e-4)


@pytest.mark.parametrize(
    ("search", "count"),
    [
        ("width=128", 6),
        ("WIDTH >= 256 power_limit<300", 6),
        ("status=failed", 1),
        ("sweep/ status!=failed seed=2", 5),
        ("lr=1e-3 best>0.81", 11),
        ("energy<15", 3),
        ("gpu=simulated", 18),
        ("width=wide", 0),
        ("bert", 2),
    ],
)
def test_the_search(client, search, count):
    answer = client.get("/api/sweep.json", query_string={"q": search})
    assert len(ok(answer)["runs"]) == count


def test_one_view_s_grouping_does_not_reach_the_next(client):
    views = ("by=width", "", "group=none", "", "by=width")
    assert [len(table(client, f"q=sweep/&{view}")) for view in views] == [3, 6, 18, 6, 3]


def test_one_metric_is_ranked_and_names_sort_naturally(client):
    assert [row["name"] for row in table(client, "q=bert&sort=name")] == ["BERT-2", "BERT-11"]
    for order in ("best", "-best"):
        rows = table(client, f"group=none&sort={order}")
        assert {row["name"] for row in rows[-3:]} == {"BERT-2", "BERT-11", "broken"}
        assert {row["best"] for row in rows[-3:]} == {""}
    assert "is empty" in table(client, "q=broken")[0]["problem"]


def test_an_address_that_makes_no_sense_is_ignored(client):
    nonsense = "q=sweep/&metric=no&by=no&sort=-c.no&col=no&page=9&open=no&x=no&group=no"
    assert table(client, nonsense) == table(client, "q=sweep/")
    assert chart(client, nonsense)["data"]
    assert "layout" in chart(client, "q=nothing")


def test_a_table_for_a_paper_has_the_chosen_columns(client):
    latex = client.get("/api/sweep.tex?q=sweep/&by=width&col=c.width&col=best&sort=c.width").text
    aucs = [run.best_auc for run in RUNS if run.width == 128]
    assert "width & Runs & Best eval AUC" in latex
    assert f"128 & 6 & {mean(aucs):.4f} $\\pm$ {stdev(aucs):.4f}" in latex
    assert "512 & 5 of 6" in latex
    assert "Simulated data" in latex


@pytest.mark.parametrize(("unit", "other"), [("Wh", "J"), ("J", "Wh")])
def test_an_exported_table_has_the_page_s_units(client, unit, other):
    view = f"q=sweep/&unit={unit}&col=energy&col=unit_energy"
    cells = client.get(f"/api/sweep.md?{view}").text.splitlines()[2].strip("| ").split(" | ")
    assert all(unit in cell and other not in cell for cell in cells[-2:])
    row = table(client, view)[0]
    if unit == "Wh":
        assert float(row["energy_wh_mean"]) == approx(float(row["energy_j_mean"]) / 3600)


def test_a_group_s_curve_is_the_mean_of_its_finished_runs(client):
    figure = chart(client, "q=sweep/&row=auc")
    lines = {line["label"]: line for line in figure["layout"]["meta"]["rows"][0]["lines"]}
    line = lines["width=512, 450 W cap"]
    runs = [r for r in RUNS if (r.width, r.power_limit_w, r.failed) == (512, 450, False)]
    lasts = [float(run.files["output.log"].rpartition(b"eval_auc ")[2]) for run in runs]
    assert unpacked(figure["data"][line["trace"]]["y"])[-1] == approx(mean(lasts))
    assert unpacked(line["sd"])[-1] == approx(stdev(lasts))
    assert "width512-450W/seed2 (failed)" in lines


@pytest.mark.parametrize(
    "view", ["x=elapsed", "x=step", "x=energy&logx=1", "x=step&from=500&to=900"]
)
def test_every_run_of_a_crowd_is_drawn(client, view):
    for row in chart(client, f"q=sweep/&group=none&{view}")["layout"]["meta"]["rows"]:
        assert sum(len(line.get("parts", [0])) for line in row["lines"]) == 18


def test_another_axis_opens_no_run_again(client, monkeypatch):
    chart(client, "q=sweep/&smooth=0.3")
    monkeypatch.setattr("wattline.analysis.timeline.Timeline.without_unmatched_logs", None)
    for axis in ("x=energy", "x=elapsed", "x=step&logx=1"):
        assert chart(client, f"q=sweep/&smooth=0.3&{axis}")["data"]


@pytest.mark.parametrize("most_in_full", [10, 0], ids=["in full", "as means"])
def test_runs_of_two_batch_sizes_line_up_on_tokens(tmp_path, monkeypatch, most_in_full):
    monkeypatch.setattr(run_curves, "MAX_RUNS", most_in_full)
    site, ids = Site(Settings(data_dir=tmp_path / "data")), []
    for batch in (10, 40):
        rows = [f"{n},{n * batch},{(n * batch) ** -0.1}\n" for n in range(1, 40_000 // batch + 1)]
        (tmp_path / "log.csv").write_text("step,tokens,loss\n" + "".join(rows))
        ids.append(site.library.runs.create(f"b{batch}", {"log.csv": tmp_path / "log.csv"}).id)
    assert not any(listed.pending for listed in site.catalog.listing(wait_s=120))
    figure = chart(create_dashboard(site).server.test_client(), "x=tokens&logx=1&smooth=0")
    assert figure["layout"]["meta"]["range"] == [10, 40_000]
    lines = figure["layout"]["meta"]["rows"][0]["lines"]
    assert len(lines) == 2
    for line in lines:
        x, y = (unpacked(figure["data"][line["trace"]][name]) for name in "xy")
        assert y == approx(x**-0.1, rel=0.01)
        assert (x < 400).sum() >= 9


def test_a_group_s_band_holds_a_spike_of_one_of_its_runs(tmp_path):
    site = Site(Settings(data_dir=tmp_path / "data"))
    for seed in (0, 1):
        rows = (
            f"{1_750_000_000 + n},{n},{9 if (seed, n) == (1, 2345) else 1},"
            f"{700 if (seed, n) == (0, 77) else 100},{2048 + 1024 * seed}\n"
            for n in range(5000)
        )
        files = {"log.csv": "timestamp,step,loss,power_w,memory_mib\n" + "".join(rows)}
        write(tmp_path, files | {"config.json": f'{{"lr": 1, "seed": {seed}}}'})
        site.library.runs.create("run", {it: tmp_path / it for it in ("log.csv", "config.json")})
    assert not any(listed.pending for listed in site.catalog.listing(wait_s=120))
    view = "group=config&x=elapsed&row=power_w&row=memory_mib&row=loss"
    traces = chart(create_dashboard(site).server.test_client(), view)["data"]
    tops = {}
    for band in (it for it in traces if it.get("fill")):
        tops[band["yaxis"]] = max(tops.get(band["yaxis"], 0), np.nanmax(unpacked(band["y"])))
    assert list(tops.values()) == approx([700, 2.5 + stdev([2, 3]), 9])  # W, GiB, loss


@pytest.mark.parametrize(
    ("rates", "key", "names"),
    [((1, 1, 1), "Left out", ["failed", "running"]), ((1, 2, 3), "Still running", ["running"])],
)
def test_runs_that_are_left_out_are_red_crosses(rates, key, names):
    runs = [trial(f"run {n}", 100, 0.8, lr=lr, seed=n) for n, lr in enumerate(rates)]
    runs += [trial(state, 50, 0.6, state, lr=1, seed=9) for state in ("failed", "running")]
    workspace = Workspace.__new__(Workspace)
    workspace.sweep, workspace.query, workspace.common_folder = Sweep(runs), Query(""), ""
    workspace.run_url = str
    traces = SweepPlots(workspace).draw().children[0].children[1]["props"]["figure"]["data"]
    crosses, legend = (it for it in traces if it["marker"].get("symbol") == "x-thin-open")
    assert list(crosses["customdata"]) == names
    assert (crosses["marker"]["color"], legend["marker"]["color"]) == (ALARM, (ALARM,))
    assert legend["showlegend"] and legend["name"].startswith(key)


def test_a_band_ends_where_its_runs_do():
    curves = [(np.array([0.0, end]), np.array([y, y])) for end, y in ((10, 1.0), (20, 3), (30, 5))]
    x, means, sd = mean_and_deviation(curves)
    assert (x.tolist(), means.tolist()) == ([0, 10, 20, 30], [3, 3, 4, 5])
    assert sd.tolist() == approx([2, 2, 2**0.5, np.nan], nan_ok=True)


@pytest.mark.parametrize("most_in_full", [10, 0], ids=["in full", "as means"])
def test_a_hosts_whole_log_is_not_drawn_as_an_untied_runs_power(
    tmp_path, monkeypatch, most_in_full
):
    monkeypatch.setattr(run_curves, "MAX_RUNS", most_in_full)
    files = host_sweep() | {"lr=0.4/train.log": train_log(9 * 86_400)}
    site = Site(Settings(data_dir=tmp_path / "data"))
    (watcher := Watcher(site.library, [write(tmp_path / "sweep", files)])).poll()
    watcher.stop()
    assert not any(listed.pending for listed in site.catalog.listing(wait_s=120))
    client = create_dashboard(site).server.test_client()
    power, loss = chart(client, "x=elapsed")["layout"]["meta"]["rows"][:2]
    assert any("lr=0.4" in line["label"] for line in loss["lines"])
    assert power["lines"] and not any("lr=0.4" in line["label"] for line in power["lines"])


def test_the_statement_of_the_runs_in_view_is_a_file(client):
    answer = client.get("/api/sweep.md?q=width128&statement=1")
    assert "statement.md" in answer.headers["Content-Disposition"]
    energy_wh = sum(run.energy_j for run in RUNS if run.width == 128) / 3600
    assert f"| GPU energy | {energy_wh:.4g} ± " in answer.text
