"""Each write of each operation fails in turn. Nothing acknowledged is lost, and a retry works."""

import itertools
import os
import shutil
import signal
from contextlib import suppress

import pytest

from tests.server.clients import KEY, age, bare_app, begin, energy_j, ok, send, upload, zipped
from tests.server.faults import Fault
from tests.store.logs import power_csv
from wattline.columns import column
from wattline.store.errors import is_disk_full

POWER, HALF = power_csv(), power_csv(5)


class DiskFullError(Exception):
    pass


def answered(response):
    if response.status_code == 507:
        assert "disk is full" in response.json["error"]
        raise DiskFullError
    return ok(response)


def uploading(client, site, run_id):
    base = begin(client)
    send(client, base, "power.csv", HALF)

    def act(client, site):
        size = answered(client.get(base))["sizes"]["power.csv"]
        assert size >= len(HALF)
        if size < len(POWER):
            answered(client.put(f"{base}/files/power.csv?offset={size}", data=POWER[size:]))
        return answered(client.post(f"{base}/commit"))["id"]

    return act, [["power.csv"], ["power.csv"]]


def adding_a_zip(client, site, run_id):
    base = begin(client, run=run_id)
    send(client, base, "more.zip", zipped({"a/b.txt": b"b", "c.txt": b"c"}))

    def act(client, site):
        return answered(client.post(f"{base}/commit"))["id"]

    return act, [["power.csv", "a/b.txt", "c.txt"]]


def streaming(client, site, run_id):
    def act(client, site):
        found = answered(client.post("/api/streams", json={"key": KEY}))
        base, size = f"/api/streams/{found['id']}", found["sizes"].get("gpu.csv", 0)
        answered(client.put(f"{base}/files/gpu.csv?offset={size}", data=POWER[size:]))
        return answered(client.post(f"{base}/finish"))["id"]

    return act, [["gpu.csv"], ["power.csv"]]


def parsing(client, site, run_id):
    def act(client, site):
        assert answered(client.get(f"/api/runs/{run_id}/report"))["gpu"]["energy_j"] == 1000
        return run_id

    return act, [["power.csv"]]


def editing_and_sharing(client, site, run_id):
    def act(client, site):
        with site.library.runs.edit(run_id) as run:
            assert run.name in ("power", "Renamed")
            run.name = "Renamed"
        link = site.links.create([run_id], "", None)
        assert site.links.find(link.secret) and site.library.runs.get(run_id).name == "Renamed"
        return run_id

    return act, [["power.csv"]]


def while_the_disk_fills(fault, act):
    try:
        with fault.armed(), suppress(DiskFullError):
            act()
    except OSError as error:  # from an operation that is no route
        assert is_disk_full(error)
    return fault.struck


def until_killed(fault, act):
    if (child := os.fork()) == 0:
        try:
            with fault.armed():
                act()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("kind", ["full once", "full from then on", "killed"])
@pytest.mark.parametrize(
    "operation", [uploading, adding_a_zip, streaming, parsing, editing_and_sharing]
)
def test_each_write_failing_in_turn(tmp_path, monkeypatch, operation, kind):
    monkeypatch.setattr(column, "SPILL_BYTES", 88)  # so that this small run has column files
    data_dir, before = tmp_path / "data", tmp_path / "before"
    app, site = bare_app(data_dir)
    run_id = upload(client := app.test_client(), {"power.csv": POWER})
    act, expected_files = operation(client, site, run_id)
    data_dir.rename(before)
    for nth in itertools.count():
        shutil.rmtree(data_dir, ignore_errors=True)
        shutil.copytree(before, data_dir)
        app, site = bare_app(data_dir)
        client, runs = app.test_client(), site.library.runs
        attempt = until_killed if kind == "killed" else while_the_disk_fills
        if not attempt(Fault(kind, nth), lambda: act(client, site)):  # noqa: B023
            break
        assert energy_j(client, act(client, site)) == 1000, nth
        assert (
            sorted([f.path for f in runs.get(each).files] for each in runs.ids()) == expected_files
        )
        age(data_dir, days=2)
        site.tidy()
        left = [*runs.folder.rglob(".tmp-*"), *data_dir.glob("state/**/.tmp-*")]
        assert [*left, *data_dir.glob("state/uploads/*")] == [], nth
    assert nth > 8
