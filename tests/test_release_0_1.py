"""What version 0.1 stored still opens, and what it offered still works.

That version's own server and recorder wrote tests/data/release-0.1/data from simulated logs, and
answers.json holds what it then answered. Never change them.
"""

import json
import shutil

import pytest
from click.testing import CliRunner

from tests.server.clients import KEY, bare_app, ok, send
from tests.serving import ROOT
from wattline import cli
from wattline.analysis.energy.cost import Tariff
from wattline.components.chart.view import View
from wattline.live.watched.watcher import Watcher
from wattline.store.runs.run_store import id_for
from wattline.store.state.tariff import read_tariff

RELEASE = ROOT / "tests" / "data" / "release-0.1"
OLD = json.loads((RELEASE / "answers.json").read_text())
IDS = {run["name"]: run["id"] for run in OLD["listed"]}


def files_of(name):
    return RELEASE / "data" / "runs" / IDS[name] / "files"


def cut_to(old, new):
    """Returns `new` without the keys that it has gained."""
    if isinstance(old, dict):
        return {key: cut_to(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [cut_to(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def keys(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(keys(item, f"{path}.{key}") for key, item in value.items()))
    return {path}.union(*(keys(item, path) for item in value)) if type(value) is list else {path}


@pytest.fixture
def site(tmp_path):
    app, site = bare_app(shutil.copytree(RELEASE / "data", tmp_path / "data"))
    site.client = app.test_client()
    return site


def report_of(site, run_id):
    return ok(site.client.get(f"/api/runs/{run_id}/report"))


@pytest.mark.parametrize("name", IDS)
def test_a_run_is_read_as_it_was(site, name):
    old, new = OLD["reports"][name], report_of(site, IDS[name])
    for key in ("gpu", "series", "alignment", "simulated", "configs"):
        assert old[key] == cut_to(old[key], new[key])
    # Inferred phases and findings may improve. Marked phases are facts.
    marked = [[it for it in report["phases"] if not it["inferred"]] for report in (old, new)]
    assert marked[0] == cut_to(*marked)


def test_the_answers_keep_their_keys(site):
    assert keys([*OLD["reports"].values()]) <= keys([report_of(site, it) for it in IDS.values()])
    listed = ok(site.client.get("/api/runs"))
    assert keys(OLD["listed"]) <= keys(listed)
    assert [(it["id"], it["files"]) for it in listed] == [
        (it["id"], it["files"]) for it in OLD["listed"]
    ]
    for table, columns in OLD["columns"].items():
        text = site.client.get(f"/api/runs/{IDS['rec']}/export/{table}.csv").text
        assert text.splitlines()[0].replace('"', "").split(",") == columns


def test_notes_an_offset_and_the_price_are_kept(site):
    opened = {name: site.library.open(run_id) for name, run_id in IDS.items()}
    notes = {(note.text, note.start, note.end) for run in opened.values() for note in run.notes}
    assert notes == {("Probe", 60, 70), ("Starts", 18, None), ("Half", 60, None)}
    assert opened["Simulated offset"].timeline.metrics[0].curve.span[0] == 18
    assert read_tariff(site.library.data_dir) == Tariff(0.3, "EUR", 400, 1.2)


def test_each_link_opens_its_runs_and_no_other(site):
    shared = [[IDS["Simulated A"]], [IDS["Simulated A"], IDS["Simulated offset"]]]
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    for link, run_ids in zip(OLD["links"], shared, strict=True):
        assert site.client.get(f"/s/{link}", headers=proxied).status_code == 200
        answers = {
            it: site.client.get(f"/api/runs/{it}/report", headers=proxied) for it in IDS.values()
        }
        assert {it for it, answer in answers.items() if answer.status_code == 200} == set(run_ids)


@pytest.mark.parametrize(
    ("query", "seconds"),
    [
        ("x=elapsed&from=5&to=50", (5, 50)),
        ("x=clock&from=30&to=50&row=power_w", (30, 50)),
        ("x=step&from=20&to=100", (28, 60)),
    ],
)
def test_a_links_range_is_the_same_stretch_of_the_run(site, query, seconds):
    axis, start, end = View.parse(query).place(site.library.open(IDS["Simulated A"]).timeline)
    assert axis.window(start, end) == pytest.approx(seconds, abs=0.01)


def test_a_watched_folder_goes_on_in_the_same_runs(site, tmp_path):
    root, states = (tmp_path / "watched").resolve(), site.library.data_dir / "state" / "watch"
    state = next(states.iterdir()).rename(states / id_for(str(root)))
    for path in state.iterdir():
        for copy in json.loads(path.read_text())["copies"]:
            (root / copy["source"]).parent.mkdir(parents=True, exist_ok=True)
            stored = RELEASE / "data" / "runs" / path.stem / "files" / copy["path"]
            shutil.copyfile(stored, root / copy["source"])
    grown = {"exp1/train.log": "exp1", "resnet/lr0.1/train.log": "resnet"}
    for name in (*grown, "dropped/train.log"):  # the user had deleted the last
        with (root / name).open("a") as log:
            log.write("2023-11-14 22:14:20 step 100 loss 0.1\n")
    (watcher := Watcher(site.library, [root])).poll()
    watcher.stop()
    listed = ok(site.client.get("/api/runs"))
    assert [it["files"] for it in listed] == [it["files"] for it in OLD["listed"]]
    for name, run in grown.items():
        stored = site.client.get(f"/api/runs/{IDS[run]}/files/{name.partition('/')[2]}")
        assert stored.data == (root / name).read_bytes()


def test_its_recorder_can_send_to_this_server(site):
    run_id = ok(site.client.post("/api/streams", json={"key": KEY, "name": "rec"}))["id"]
    for path in files_of("rec").iterdir():
        send(site.client, f"/api/streams/{run_id}", path.name, path.read_bytes(), piece_bytes=200)
    ok(site.client.post(f"/api/streams/{run_id}/finish"))
    report = report_of(site, run_id)
    for key in ("gpu", "kinds", "warnings"):
        assert OLD["reports"]["rec"][key] == cut_to(OLD["reports"]["rec"][key], report[key])


@pytest.mark.parametrize("command", OLD["options"])
def test_every_option_and_its_variable_is_still_there(command):
    now = {name: each.envvar for each in cli.main.commands[command].params for name in each.opts}
    assert OLD["options"][command].items() <= now.items()


def test_a_comparison_keeps_its_keys_and_scores():
    words = ["compare", str(files_of("Simulated A")), str(files_of("exp1")), "--json"]
    old, new = OLD["compare"], json.loads(CliRunner().invoke(cli.main, words).stdout)
    assert keys(old) <= keys(new)
    assert [(it["best"], it["target_step"]) for it in new["runs"]] == [
        (it["best"], it["target_step"]) for it in old["runs"]
    ]
