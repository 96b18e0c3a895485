"""tests/data/folder-v1 and folder-v2 hold each stored format, written from simulated logs.

Every later version must pass these tests. For a new format, add a folder: never change these.
"""

import shutil

import pytest

from tests.server.clients import KEY, bare_app, energy_j, ok, send
from tests.serving import ROOT
from tests.store.logs import power_csv
from wattline.store.run import PinnedNote

RUN, STREAM, UPLOAD = "ac3252e192fa", "c3c37d77bb4a", "/api/uploads/8bfddeedf017"


@pytest.fixture
def served(tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "folder-v1", tmp_path / "data")
    return bare_app(tmp_path / "data")


def test_a_run_opens_with_all_that_was_set(served):
    report = ok(served[0].test_client().get(f"/api/runs/{RUN}/report"))
    assert [source["name"] for source in report["sources"]] == ["gpu/power.csv", "train.log"]
    assert report["gpu"]["energy_j"] == 1_000_000  # its power was declared to be in kW
    assert report["alignment"] == "manual"
    assert ("train_step", "eval") in [(p["name"], p["kind"]) for p in report["phases"]]
    run = served[1].library.runs.get(RUN)
    assert (run.name, run.gpus, run.one_run) == ("Simulated run", ["0"], True)
    assert run.notes == [PinnedNote("Warm-up ends", 2, 4, "83d5a633df93")]
    assert run.file("old.csv").removed_at


def test_the_token_and_the_link_work(served):
    client, proxied = served[0].test_client(), {"X-Forwarded-For": "192.0.2.1"}
    ok(client.get("/api/runs", headers=proxied | {"Authorization": "Bearer example-token"}))
    assert client.get("/s/example-link", headers=proxied).status_code == 200
    ok(client.get(f"/api/runs/{RUN}/report", headers=proxied))
    assert served[1].links.find("example-link").query == "x=step"


def test_the_stream_and_the_upload_resume(served):
    client, size = served[0].test_client(), len(power_csv(5))
    found = ok(client.post("/api/streams", json={"key": KEY}))
    assert (found["id"], found["sizes"]) == (STREAM, {"gpu.csv": size})
    send(client, f"/api/streams/{STREAM}", "gpu.csv", power_csv(), size)
    assert energy_j(client, STREAM) == 1000
    send(client, UPLOAD, "power.csv", power_csv(), size)
    assert energy_j(client, ok(client.post(f"{UPLOAD}/commit"))["id"]) == 1000


def test_format_1s_offset_and_note_are_where_they_were(served):
    opened = served[1].library.open(RUN)
    assert opened.timeline.metrics[0].curve.span == (1, 10)
    assert [(note.start, note.end) for note in opened.notes] == [(2, 4)]


def test_a_format_2_folder_opens_with_its_offset_and_note(tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "folder-v2", tmp_path / "data")
    opened = bare_app(tmp_path / "data")[1].library.open("c0eea03ba7e3")
    assert opened.timeline.alignment.mode == "manual"
    assert opened.timeline.metrics[0].curve.span == (22, 62)
    assert [(note.text, note.start, note.end) for note in opened.notes] == [
        ("Warm-up ends", 23, 25)
    ]
