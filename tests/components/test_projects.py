"""Projects, search, links to a project, and changes with Undo, asked of the server."""

import getpass
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from pytest import approx

from tests.live.helpers import wait_for
from tests.server.callbacks import act, callbacks, fire
from tests.server.clients import KEY, TOKEN, energy_j, ok, send
from tests.store.logs import power_csv
from tests.two_sweeps import START_S, STEPS, Trial, clicks, images, write
from wattline.components.dashboard import create_dashboard
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.catalog import Catalog
from wattline.store.library import Library
from wattline.store.runs.stored_run import DEFAULT_PROJECT, PinnedNote


class Lab:
    def __init__(self, folder, token=TOKEN, **more):
        self.folder, self.site = folder, Site(Settings(folder / "data", token=token, **more))
        self.runs, self.app = self.site.library.runs, create_dashboard(self.site).server
        self.owner = self.app.test_client()
        self.owner.get(f"/?token={TOKEN}")

    def add(self, trial, project=None, files=None, **labels):
        paths = write(Path(tempfile.mkdtemp(dir=self.folder)), files or trial.files())
        run = self.runs.create(trial.name, paths, project=project, origin=trial.name, **labels)
        self.site.catalog.listing(60)
        return run.id

    def sweep(self, **query):
        self.site.catalog.listing(60)
        return ok(self.owner.get("/api/sweep.json", query_string=query))

    def names(self, **query):
        return sorted(run["name"] for run in self.sweep(**query)["runs"])

    def page(self, query="", client=None, path="", ids=None):
        (fill,) = (it for it in callbacks(self.owner) if "run-list" in it["output"])
        values = {"query": query, "workspace-path": path, "compare-ids": ids}
        answer = fire(client or self.owner, fill, values)
        return json.dumps(answer.json, ensure_ascii=False) if answer.status_code == 200 else answer

    def ticked(self, action, ids, **fields):
        return act(self.owner, action, query="&".join(f"run={it}" for it in ids), **fields)

    def undo(self, outcome):
        change = outcome["view"].get("undo") or parse_qs(urlsplit(outcome["go"]).query)["undo"][0]
        act(self.owner, "undo", change=change)

    def listed(self):
        return {run["id"]: run for run in ok(self.owner.get("/api/runs"))}


def filled(folder):
    lab = Lab(folder)
    lab.images = [lab.add(it, "images", user="ana", script="fit.py") for it in images()]
    lab.clicks = [lab.add(it, "clicks", user="bo", tags=["Night run"]) for it in clicks()]
    return lab


@pytest.fixture
def lab(tmp_path):
    return filled(tmp_path)


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("lab"))


def means(sweep):
    return {it["config"]["model"]: approx(it["best"]["mean"]) for it in sweep["groups"]}


def test_ranking_and_verdicts_stay_within_a_project(unchanged):
    lab = unchanged
    assert means(lab.sweep(project="images")) == {"resnet50": 0.761, "vit": 0.811}
    assert "dcn" in lab.sweep(project="clicks")["verdict"]
    assert "card verdict" in lab.page("project=images") and "dcn" not in lab.page("project=images")
    assert lab.owner.get("/api/sweep.json?project=none").status_code == 404

    together = lab.sweep(group="config")
    assert (together["verdict"], len(together["groups"])) == ("", 8)
    assert "card verdict" not in lab.page("q=seed")
    assert "card verdict" in lab.page("q=images/")  # the address that a drop used to lead to
    assert lab.sweep(run=[lab.images[0], lab.clicks[0]])["verdict"]


def test_the_first_screen_lists_the_projects(unchanged):
    page = unchanged.page()
    assert "seed0" not in page
    for text in ("?project=images", "0.811", "?project=clicks", "0.901", "15.58 Wh"):
        assert text in page


def test_the_api_gives_each_runs_labels_and_start(unchanged):
    run = unchanged.listed()[unchanged.images[0]]
    labels = [run[key] for key in ("project", "user", "tags", "started_at")]
    assert labels == ["images", "ana", [], START_S]


@pytest.mark.parametrize(
    ("search", "count"),
    [
        *[(text, 4) for text in ("ANA", "user=bo", "user!=bo", "fit.py", "night run", "clicks")],
        *[(text, 4) for text in ("2026-03-10", "10 Mar 2026", "date>2026-03-05", "project=images")],
        *[(text, 8) for text in ("march 2026", "date=2026-03", "0.1")],
        *[(text, 0) for text in ("user=an", "date<2026-03", "ana deepfm", "date=soon")],
    ],
)
def test_the_search_covers_every_project(unchanged, search, count):
    assert len(unchanged.names(q=search)) == count


def test_loose_runs_get_a_verdict_only_when_ticked(tmp_path):
    lab = Lab(tmp_path)
    ids = [lab.add(trial) for trial in images()]
    assert {run["project"] for run in lab.listed().values()} == {DEFAULT_PROJECT}
    assert not lab.sweep()["verdict"]
    assert all("card verdict" not in lab.page(path=path) for path in ("", "compare"))
    assert "card verdict" in lab.page(path="compare", ids=ids)


def test_renaming_changes_nothing_else(lab):
    def figures(**query):
        sweep = lab.sweep(**query)
        return means(sweep), sweep["verdict"]

    before = figures(project="images")
    for number, run_id in enumerate(lab.images):
        act(lab.owner, "rename", run=run_id, name=f"clicks/lr=5 try {number}")
    assert not any(it.pending for it in lab.site.catalog.listing(0))
    assert figures(project="images") == figures(q="images/") == before
    assert len(lab.names(q="resnet50")) == 2


@pytest.mark.parametrize(
    ("action", "fields", "changed"),
    [
        ("move-runs", {"project": " new  one"}, {"project": "new one"}),
        ("tag-runs", {"tags": "a, b,", "without": "Night run"}, {"tags": ["a", "b"]}),
        ("count-runs", {"counts": "no"}, {"counts": False}),
        ("count-runs", {"counts": "yes"}, {"counts": True}),
    ],
)
def test_ticked_runs_change_together_and_back(lab, action, fields, changed):
    ids = [lab.images[0], lab.clicks[0]]
    before = list(map(lab.runs.get, ids))
    outcome = lab.ticked(action, ids, **fields)
    assert [vars(lab.runs.get(it)) for it in ids] == [vars(it) | changed for it in before]
    assert "Undo" in lab.page(f"undo={outcome['view']['undo']}")
    lab.undo(outcome)
    assert list(map(lab.runs.get, ids)) == before


def test_a_refused_change_changes_no_run(lab):
    before = list(map(lab.runs.get, lab.images + lab.clicks))
    with pytest.raises(AssertionError, match="at most 50 tags"):
        lab.ticked("tag-runs", [lab.images[0], lab.clicks[0]], tags=",".join(map(str, range(50))))
    assert list(map(lab.runs.get, lab.images + lab.clicks)) == before


def test_deleting_anothers_runs_first_says_whose_they_are(lab):
    ids = [*lab.images[:2], lab.clicks[0]]
    text, yes = lab.ticked("delete", ids)["question"]
    assert (text, yes, len(lab.listed())) == ("3 runs belong to ana, bo.", "Delete them", 8)
    outcome = lab.ticked("delete", ids, agreed=text)
    assert (outcome["view"]["run"], len(lab.listed())) == ([], 5)
    lab.undo(outcome)
    assert len(lab.listed()) == 8


def test_ones_own_run_goes_at_once_and_a_comparison_keeps_it_for_undo(tmp_path):
    lab = Lab(tmp_path, token=None)
    ids = [lab.add(trial, user=getpass.getuser()) for trial in images()[:3]]
    outcome = lab.ticked("delete", ids, run=ids[0], compared="1")
    assert "run" not in outcome["view"] and len(lab.names(run=ids)) == 2
    lab.undo(outcome)
    assert len(lab.names(run=ids)) == 3


def test_undo_brings_back_what_a_recorder_sent_meanwhile(tmp_path):
    lab = Lab(tmp_path)
    run_id = ok(lab.owner.post("/api/streams", json={"key": KEY}))["id"]
    send(lab.owner, f"/api/streams/{run_id}", "gpu.csv", power_csv(5))
    outcome = act(lab.owner, "delete", run=run_id)
    send(lab.owner, f"/api/streams/{run_id}", "gpu.csv", power_csv(), len(power_csv(5)))
    ok(lab.owner.post(f"/api/streams/{run_id}/finish", json={}))
    assert not lab.listed()
    lab.undo(outcome)
    assert energy_j(lab.owner, run_id) == 1000 and not lab.runs.get(run_id).growing


def attempts(lab):
    whole = Trial("vit", 7, best=0.9)
    later = Trial("vit", 7, best=0.9, start_s=START_S + 1000)
    second = lab.add(later, "images", later.files(25, STEPS), tags=["b"])
    return [second, lab.add(whole, "images", whole.files(0, 25), tags=["a"])], whole


def test_attempts_merge_into_one_run_and_come_apart(lab):
    ids, whole = attempts(lab)
    with lab.runs.edit(ids[0]) as run:
        run.notes = [PinnedNote("Resumed", 2)]
        run.notes[0].tie_to(lab.site.library.open(ids[0]).timeline.alignment)
    before = set(lab.listed())
    outcome = lab.ticked("merge-runs", ids)
    (merged,) = set(lab.listed()) - before
    assert set(lab.listed()) == before - set(ids) | {merged}
    (record,) = lab.sweep(project="images", q="seed=7")["runs"]
    assert (record["best"], record["energy_j"]) == (0.9, approx(whole.energy_j))
    opened = lab.site.library.open(merged)
    assert ([note.start for note in opened.notes], opened.run.tags) == ([1027], ["a", "b"])
    lab.undo(outcome)
    assert set(lab.listed()) == before and not lab.site.catalog.deleted()


def test_merging_runs_of_different_settings_asks_first(unchanged):
    before = set(unchanged.listed())
    assert "differ in model" in str(unchanged.ticked("merge-runs", unchanged.images))
    assert set(unchanged.listed()) == before


def test_a_study_with_only_power_logs_has_plots_and_no_empty_columns(tmp_path):
    lab = Lab(tmp_path)
    for it in images():
        files = {name: text for name, text in it.files().items() if name != "metrics.csv"}
        lab.add(it, "study", files)
    page = lab.page("project=study")
    assert '"plots"}' in page and "card verdict" not in page
    assert '"best figure"' not in page and '"energy figure"' in page


def test_compare_asks_for_a_project_and_stays_on_compare(unchanged):
    assert '"/compare?project=images"' in unchanged.page(path="compare")
    assert '"/?project=images"' in unchanged.page()


def test_a_merged_runs_parts_are_deleted_and_brought_back_with_it(lab):
    ids, _ = attempts(lab)
    before = set(lab.listed())
    act(lab.owner, "merge-runs", runs=",".join(ids))
    (merged,) = set(lab.listed()) - before
    outcome = act(lab.owner, "delete", run=merged)
    assert lab.owner.get(f"/api/runs/{ids[0]}/report").status_code == 404
    assert [it.id for it in lab.site.catalog.deleted()] == [merged]
    lab.undo(outcome)
    assert lab.owner.get(f"/api/runs/{ids[0]}/report").status_code == 200


def test_a_projects_link_follows_the_project_and_ends_with_it(lab):
    url = act(lab.owner, "share-workspace", query="project=images", project="images")["copy"]
    guest, path = lab.app.test_client(), urlsplit(url).path
    assert guest.get(path).status_code == 200

    def opens(run_id):
        return guest.get(f"/api/runs/{run_id}/report").status_code == 200

    added = lab.add(Trial("convnext", 0), "images")
    lab.ticked("move-runs", lab.images[:1], project="clicks")
    lab.runs.set_deleted(lab.images[1], True)
    seen = [opens(it) for it in (added, *lab.images[:3], lab.clicks[0])]
    assert seen == [True, False, False, True, False]
    page = lab.page("project=clicks", guest, path[1:], lab.images)  # opened before the changes
    assert "convnext" in page and "resnet50" not in page and "deepfm" not in page
    assert guest.get("/api/sweep.json?project=clicks").status_code == 403

    lab.ticked("move-runs", lab.images[2:], project="archive")
    assert guest.get(path).status_code == 410 and not opens(added)


def test_a_link_to_the_runs_in_view_gains_none(lab):
    url = act(lab.owner, "share-workspace", query="project=images")["copy"]
    guest = lab.app.test_client()
    guest.get(urlsplit(url).path)
    assert "images" not in url
    assert guest.get(f"/api/runs/{lab.add(Trial('new', 0), 'images')}/report").status_code == 403
    with pytest.raises(AssertionError, match="loose runs"):
        act(lab.owner, "share-workspace", project=DEFAULT_PROJECT)


def test_a_page_looks_only_at_its_runs_and_sees_what_another_process_does(lab, monkeypatch):
    monkeypatch.setattr(Catalog, "COARSEST_MTIME_S", 0)
    os.utime(lab.runs.folder, (0, 0))  # so that the next change shows, however coarse the clock
    lab.page("project=images")
    looked, stamp = set(), lab.runs.stamp
    monkeypatch.setattr(lab.runs, "stamp", lambda run_id: looked.add(run_id) or stamp(run_id))
    lab.page("project=images")
    assert looked == set(lab.images)
    with Library(lab.folder / "data").runs.edit(lab.clicks[0]) as run:
        run.project = "images"
    assert "deepfm" in lab.page("project=images")


def test_the_list_of_projects_counts_time_shared_on_a_gpu_once(tmp_path):
    def readings(start_s, end_s):
        rows = (f"{START_S + at},0,GPU-a,360\n" for at in range(start_s, end_s + 1))
        return {"gpu.csv": "timestamp,index,uuid,power_w\n" + "".join(rows)}

    lab, trial = Lab(tmp_path), clicks()[0]
    for span in ((0, 100), (10, 50), (50, 90)):  # a recorded sweep, and its two trials
        lab.add(trial, "sweep", readings(*span))
    lab.add(trial, "other")
    assert '"10.00 Wh"' in lab.page()


@pytest.mark.parametrize("how", ["rename", "move"])
def test_a_renamed_project_keeps_its_link_and_its_deleted_runs_also_after_undo(lab, how):
    url = act(lab.owner, "share-workspace", query="project=images", project="images")["copy"]
    secret = urlsplit(url).path.rpartition("/")[2]
    lab.runs.set_deleted(lab.images[0], True)
    if how == "rename":
        outcome = act(lab.owner, "rename-project", old="images", project=" Vision ")
    else:
        outcome = lab.ticked("move-runs", lab.images[1:], project="Vision")
    assert lab.site.catalog.projects() == ["Vision", "clicks"]
    assert [it.id for it in lab.site.catalog.deleted("Vision")] == lab.images[:1]
    link = lab.site.links.find(secret)
    assert (link.project, set(link.run_ids)) == ("Vision", set(lab.images[1:]))
    change = parse_qs(urlsplit(outcome["go"]).query)["undo"][0]
    assert act(lab.owner, "undo", change=change, query="project=Vision")["go"] == "/?project=images"
    assert lab.site.links.find(secret).project == "images"


def test_a_link_never_follows_its_runs_into_another_project(lab):
    url = act(lab.owner, "share-workspace", query="project=images", project="images")["copy"]
    with pytest.raises(AssertionError, match="There is a project"):
        act(lab.owner, "rename-project", old="images", project="clicks")
    lab.ticked("move-runs", lab.images, project="clicks")
    assert lab.app.test_client().get(urlsplit(url).path).status_code == 410


@pytest.mark.parametrize("recorder", [None, {"id": KEY, "job": "77"}])
def test_a_recorder_that_reconnects_while_its_run_is_deleted_goes_on(tmp_path, recorder):
    lab, body = Lab(tmp_path), {"key": KEY, "recorder": recorder}
    run_id = ok(lab.owner.post("/api/streams", json=body))["id"]
    send(lab.owner, f"/api/streams/{run_id}", "gpu.csv", power_csv(5))
    lab.runs.set_deleted(run_id, True)
    again = ok(lab.owner.post("/api/streams", json=body))
    assert (again["id"], again["sizes"]) == (run_id, {"gpu.csv": len(power_csv(5))})
    assert not lab.listed()


def test_finishing_anothers_run_first_says_whose_it_is(tmp_path):
    lab = Lab(tmp_path)
    run_id = lab.runs.create("job", {}, streamed=True, user="bo").id
    send(lab.owner, f"/api/streams/{run_id}", "gpu.csv", power_csv(5))
    text, yes = act(lab.owner, "finish", run=run_id)["question"]
    assert (text, yes, lab.runs.get(run_id).growing) == ("“job” belongs to bo.", "Finish it", True)
    act(lab.owner, "finish", run=run_id, agreed=text)
    assert not lab.runs.get(run_id).growing


def test_stopping_anothers_recording_first_says_whose_it_is(tmp_path):
    lab = Lab(tmp_path, simulate=True)
    (host := lab.site.host).start()
    try:
        wait_for(lambda: host.status().gpus)
        act(lab.owner, "record")
        with lab.runs.edit(wait_for(lambda: host.status().recording)) as run:
            run.name, run.user = "job", "bo"
        text, yes = act(lab.owner, "stop")["question"]
        assert (text, yes, host.status().recording) == ("“job” belongs to bo.", "Stop it", run.id)
        act(lab.owner, "stop", agreed=text)
        assert not host.status().recording
    finally:
        host.stop()


def test_a_merge_keeps_attached_files_and_is_made_once_by_two_at_once(lab):
    ids, _ = attempts(lab)
    lab.runs.attach(ids[0], write(lab.folder, {"notes.md": "An idea"}))
    before, other = set(lab.listed()), Lab(lab.folder)

    def merge(server):
        with suppress(AssertionError):  # the later one is refused
            act(server.owner, "merge-runs", runs=",".join(ids))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(merge, [lab, other]))
    (merged,) = set(lab.listed()) - before
    assert lab.owner.get(f"/api/runs/{merged}/files/part-2/notes.md").text == "An idea"


def test_a_change_that_a_crash_cut_short_is_completed_at_the_next_start(lab, monkeypatch):
    saves = [lab.runs.save]
    monkeypatch.setattr(lab.runs, "save", lambda run: saves.pop()(run))
    with pytest.raises(IndexError):
        lab.site.changes.make("Moved.", {it: {"project": "new"} for it in lab.images})
    (restarted := Lab(lab.folder)).site.tidy()
    assert restarted.site.catalog.projects() == ["clicks", "new"]
