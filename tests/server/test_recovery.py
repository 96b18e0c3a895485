"""A full disk, a damaged run.json, and what Windows does differently."""

import mimetypes
import os
import time
from pathlib import Path

import pytest

from tests.server.clients import bare_app
from tests.server.faults import Fault
from wattline.store import documents
from wattline.store.documents import UNDO_S
from wattline.store.runs.run_store import DELETED_MARK


@pytest.mark.parametrize("nth", range(6))
@pytest.mark.parametrize("kind", ["uploads", "streams"])
def test_a_piece_that_met_a_full_disk_can_be_sent_again(tmp_path, kind, nth):
    client = bare_app(tmp_path)[0].test_client()
    made = client.post(f"/api/{kind}", json={"key": "0" * 32}).json
    address = f"/api/{kind}/{made['id']}/files/a.log?offset="
    client.put(address + "0", data=b"first\n")
    with Fault("full once", nth).armed():
        answer = client.put(address + "6", data=b"second\n")
    if answer.status_code == 507:
        answer = client.put(address + "6", data=b"second\n")
    assert answer.json == {"size": 13}


def test_a_damaged_run_is_deleted_kept_for_a_week_and_then_removed(tmp_path):
    app, site = bare_app(tmp_path)
    runs, client = site.library.runs, app.test_client()
    folder = runs.folder / runs.create("Damaged", {}).id
    (folder / "run.json").write_text("{")
    assert client.delete(f"/api/runs/{folder.name}").status_code == 200
    assert client.get("/api/runs").json == []
    runs.tidy()
    runs.set_deleted(folder.name, False)
    assert "damaged" in client.get("/api/runs").json[0]["problem"]
    runs.set_deleted(folder.name, True)
    os.utime(folder / DELETED_MARK, (0, time.time() - UNDO_S - 1))
    runs.tidy()
    assert not folder.exists()


def test_scripts_keep_their_type_whatever_the_system_says(tmp_path):
    mimetypes.add_type("text/plain", ".js")
    bare_app(tmp_path)
    assert mimetypes.guess_type("chart.js")[0] == "text/javascript"


def test_a_document_is_replaced_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def busy(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(documents, "BUSY_TRIES", 5)
    documents.write_atomically(tmp_path / "run.json", b"new")
    assert (tmp_path / "run.json").read_bytes() == b"new"
