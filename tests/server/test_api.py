import gzip
import io
import json

import pandas as pd
import pytest

from tests.server.clients import energy_j, ok, upload
from tests.store.logs import power_csv, train_log


def test_the_list_and_the_report_describe_a_run(client):
    run_id = upload(client, {"power.csv": power_csv(), "train.log": train_log()}, name="First")
    assert energy_j(client, run_id) == 1000
    (listed,) = ok(client.get("/api/runs"))
    assert (listed["id"], listed["name"]) == (run_id, "First")
    assert listed["url"] == f"http://localhost/runs/{run_id}"
    assert listed["files"] == ["power.csv", "train.log"]
    assert ok(client.get("/healthz")) == {"status": "ok"}


def test_progress_names_the_files_that_cannot_be_read(client):
    run_id = upload(client, {"power.csv": power_csv(), "empty.log": b""})
    energy_j(client, run_id)
    progress = ok(client.get(f"/api/runs/{run_id}/progress"))
    assert progress == {"done": True, "fraction": 1, "problems": ["empty.log: The file is empty."]}


@pytest.mark.parametrize("name", ["page.html", 'a b/é \u202f"x".csv.gz', "1:2.log"])
def test_an_original_downloads_as_plain_bytes(client, name):
    content = gzip.compress(b"<script>alert(1)</script>")
    response = client.get(f"/api/runs/{upload(client, {name: content})}/files/{name}")
    assert response.data == content
    assert response.mimetype == "application/octet-stream"
    assert response.headers["Content-Disposition"].startswith("attachment")
    assert "Content-Encoding" not in response.headers
    response.close()


@pytest.mark.parametrize("path", ["../run.json", "..%2Frun.json", "other.csv", "gone.csv"])
def test_only_a_file_of_the_run_downloads(client, site, path):
    run_id = upload(client, {"power.csv": power_csv(), "gone.csv": power_csv()})
    with site.library.runs.edit(run_id) as run:
        run.file("gone.csv").removed_at = 1.0
    assert client.get(f"/api/runs/{run_id}/files/{path}").status_code == 404


def test_tables_export_as_csv_and_parquet(client):
    run_id = upload(client, {"power.csv": power_csv()}, name='a "b"; é')
    for kind, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        response = client.get(f"/api/runs/{run_id}/export/samples.{kind}")
        assert list(read(io.BytesIO(response.data))["power_w"]) == [100] * 11
        assert response.headers["Content-Disposition"].endswith(f'"a_b_e-samples.{kind}"')
    assert client.get(f"/api/runs/{run_id}/export/other.csv").status_code == 404


def test_a_deleted_run_is_gone_until_it_is_brought_back(client, site):
    run_id = upload(client, {"power.csv": power_csv()})
    ok(client.delete(f"/api/runs/{run_id}"))
    assert ok(client.get("/api/runs")) == []
    assert client.get(f"/api/runs/{run_id}/report").json == {"error": "This run was deleted."}
    site.library.runs.set_deleted(run_id, False)
    assert energy_j(client, run_id) == 1000


@pytest.mark.parametrize("path", ["/api/other", "/api/runs/0/report", "/api/runs/live/report"])
def test_what_is_not_there_is_a_json_404(client, path):
    response = client.get(path)
    assert response.status_code == 404
    assert response.json["error"].endswith(".")


def test_an_unknown_page_is_a_404_page(client):
    assert [client.get(p).status_code for p in ("/", "/compare", "/live", "/runs/a")] == [200] * 4
    response = client.get("/runs/a/b")
    assert (response.status_code, response.mimetype) == (404, "text/html")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{half", "damaged"),
        (b"[]", "damaged"),
        (b'{"version": 1, "files": 3}', "damaged"),
        (b'{"version": 99, "id": "a", "name": "From the future"}', "newer Wattline"),
    ],
)
def test_a_damaged_or_newer_run_is_shown_as_such_and_left_alone(client, site, content, cause):
    bad, good = (upload(client, {"power.csv": power_csv()}) for _ in range(2))
    (document := site.library.runs.folder / bad / "run.json").write_bytes(content)
    problems = {listed["id"]: listed["problem"] for listed in ok(client.get("/api/runs"))}
    assert cause in problems[bad] and problems[good] is None
    for response in (
        client.get(f"/api/runs/{bad}/report"),
        client.post("/api/uploads", json={"run": bad}),
    ):
        assert response.status_code == 422 and cause in response.json["error"]
    assert client.delete(f"/api/runs/{bad}").status_code == (200 if cause == "damaged" else 422)
    site.tidy()
    assert document.read_bytes() == content
    assert (document.parent / "files" / "power.csv").read_bytes() == power_csv()
    assert energy_j(client, good) == 1000


def test_json_is_compressed_and_never_cached(client):
    run_id = upload(client, {"power.csv": power_csv()})
    response = client.get(f"/api/runs/{run_id}/report", headers={"Accept-Encoding": "gzip"})
    assert json.loads(gzip.decompress(response.data))["gpu"]["samples"] == 11
    assert response.headers["Cache-Control"] == "no-store"
