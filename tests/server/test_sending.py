import pytest

from tests.server.clients import KEY, age, bare_app, begin, energy_j, ok, send, upload, zipped
from tests.store.logs import power_csv, train_log
from wattline.data_loaders.limits import Limits
from wattline.store.options.given import Answers

POWER = power_csv()


def stream(client):
    run_id = ok(client.post("/api/streams", json={"key": KEY, "name": "Job"}))["id"]
    return run_id, f"/api/streams/{run_id}"


def test_an_upload_resumes_where_the_server_says(client):
    base = begin(client, files={"logs/power.csv": len(POWER)})
    send(client, base, "logs/power.csv", POWER[:100])
    for offset in (0, 150):
        refused = client.put(f"{base}/files/logs/power.csv?offset={offset}", data=POWER[offset:])
        assert (refused.status_code, refused.json["size"]) == (409, 100)
    assert "has 100 of" in client.post(f"{base}/commit").json["error"]
    assert ok(client.get(base)) == {"sizes": {"logs/power.csv": 100}}
    send(client, base, "logs/power.csv", POWER, 100, piece_bytes=77)
    assert energy_j(client, ok(client.post(f"{base}/commit"))["id"]) == 1000
    assert ok(client.get("/api/runs"))[0]["name"] == "logs"


def test_committing_again_changes_nothing(client):
    run_id = upload(client, {"power.csv": POWER})
    base = begin(client, run=run_id)
    send(client, base, "power.csv", POWER)
    assert ok(client.post(f"{base}/commit")) == ok(client.post(f"{base}/commit"))
    assert client.put(f"{base}/files/power.csv?offset={len(POWER)}", data=b"x").status_code == 400
    assert ok(client.get(base)) == {"sizes": {"power.csv": len(POWER)}}
    assert [run["files"] for run in ok(client.get("/api/runs"))] == [["power.csv", "power (2).csv"]]


def test_names_that_clash_are_all_kept(client):
    upload(client, {"a": POWER, "a/b.csv": POWER, "A": POWER})
    assert ok(client.get("/api/runs"))[0]["files"] == ["a", "a (2)/b.csv", "A (3)"]


def test_a_zip_is_unpacked_inside_the_run(client):
    members = {"./x/power.csv": POWER, "/y.log": train_log(), "../out": b"1", "m.pt": b"1"}
    assert energy_j(client, upload(client, {"logs.zip": zipped(members)})) == 1000
    assert ok(client.get("/api/runs"))[0]["files"] == ["x/power.csv", "y.log"]


def test_a_cancelled_or_abandoned_upload_leaves_nothing(client, site):
    folder = site.settings.data_dir / "state" / "uploads"
    cancelled, abandoned = begin(client), begin(client)
    for base in (cancelled, abandoned):
        send(client, base, "power.csv", POWER)
    ok(client.delete(cancelled))
    age(folder, days=2)
    fresh = begin(client)
    site.tidy()
    assert [client.get(b).status_code for b in (cancelled, abandoned, fresh)] == [404, 404, 200]
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("path", ["..%2Fx", "a/../../x", "a%5C..%5Cx", "a%00b", "a%1Bb", "x" * 300])
def test_a_name_cannot_lead_out_of_the_run(client, path):
    for base in (begin(client), stream(client)[1]):
        response = client.put(f"{base}/files/{path}?offset=0", data=b"x")
        assert response.status_code == 400 and "file name" in response.json["error"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("uploads", b"{"),
        ("uploads", b"[]"),
        ("uploads", b'{"name": 3}'),
        ("uploads", b'{"name": "' + b"x" * 201 + b'"}'),
        ("uploads", b'{"files": {"a": -1}}'),
        ("uploads", b'{"files": {"/a": 1}}'),
        ("uploads", b'{"other": ' + b"[" * 5_000),
        ("streams", b'{"key": "short"}'),
        ("streams", b""),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_request_gets_a_sentence(client, route, body):
    response = client.post(f"/api/{route}", data=body)
    assert response.status_code == 400 and response.json["error"].endswith(".")


@pytest.mark.parametrize("query", ["", "offset=-1", "offset=x", "offset=²"])
def test_a_piece_needs_its_offset(client, query):
    assert client.put(f"{begin(client)}/files/a?{query}", data=b"x").status_code == 400


def test_an_upload_needs_a_file(client):
    assert client.post(f"{begin(client)}/commit").json == {"error": "The upload has no files."}


def test_limits_refuse_as_soon_as_they_are_known(tmp_path):
    answers = Answers(limits=Limits(file_bytes=1_000, files=2))
    client = bare_app(tmp_path, answers=answers)[0].test_client()
    full, bomb, growing = begin(client), begin(client), stream(client)[1]
    for base in (full, growing):
        send(client, base, "a", b"x" * 1_000)
        send(client, base, "b", b"")
    send(client, bomb, "bomb.zip", zipped({"a": b"0" * 100_000}))
    for response, limit in [
        (client.post("/api/uploads", json={"files": {"a": 1_001}}), "1,000 bytes"),
        (client.post("/api/uploads", json={"files": dict.fromkeys("abc", 1)}), "2 files"),
        (client.put(f"{full}/files/a?offset=1000", data=b"x"), "1,000 bytes"),
        (client.put(f"{full}/files/c?offset=0", data=b"x"), "2 files"),
        (client.put(f"{growing}/files/a?offset=1000", data=b"x"), "1,000 bytes"),
        (client.put(f"{growing}/files/c?offset=0", data=b"x"), "2 files"),
        (client.put(f"{full}/files/b?offset=0", data=b"x" * (8 * 2**20 + 1)), "8,388,608"),
        (client.post(f"{bomb}/commit"), "1,000 bytes"),
    ]:
        assert response.status_code == 413 and limit in response.json["error"]


def test_a_stream_grows_and_is_found_again_by_its_key(client):
    run_id, base = stream(client)
    assert ok(client.get(f"/api/runs/{run_id}/report"))["gpu"] is None
    send(client, base, "power.csv", b"")
    assert ok(client.get(f"/api/runs/{run_id}/report"))["warnings"] == []
    send(client, base, "power.csv", half := power_csv(5))
    assert energy_j(client, run_id) == 500
    again = ok(client.post("/api/streams", json={"key": KEY, "name": "Other"}))
    assert (again["id"], again["sizes"]) == (run_id, {"power.csv": len(half)})
    assert client.put(f"{base}/files/power.csv?offset=0", data=half).json["size"] == len(half)
    send(client, base, "power.csv", POWER, len(half))
    assert ok(client.get("/api/runs"))[0]["growing"]
    ok(client.post(f"{base}/finish"))
    assert energy_j(client, run_id) == 1000
    assert not ok(client.get("/api/runs"))[0]["growing"]


def test_only_a_stream_takes_appends(client):
    base = f"/api/streams/{upload(client, {'power.csv': POWER})}"
    assert client.put(f"{base}/files/power.csv?offset={len(POWER)}", data=b"x").status_code == 400
    assert client.put(f"{base}/files/new.csv?offset=0", data=b"x").status_code == 400
    assert client.post(f"{base}/finish").status_code == 400


def test_a_silent_stream_is_finished_and_can_resume(client, site):
    (run_id, base), runs = stream(client), site.library.runs
    send(client, base, "power.csv", half := power_csv(5))
    site.tidy()
    assert runs.get(run_id).growing
    age(runs.folder, days=2)
    site.tidy()
    assert not runs.get(run_id).growing and energy_j(client, run_id) == 500
    send(client, base, "power.csv", POWER, len(half))
    assert runs.get(run_id).growing and energy_j(client, run_id) == 1000
