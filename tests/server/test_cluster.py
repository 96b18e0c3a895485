"""Two processes on one data folder, with a real Redis."""

import signal

import pytest
import redis
from flask import Flask

from tests.server.callbacks import act
from tests.server.clients import Remote, begin, energy_j, ok, send, upload
from tests.server.programs import listening
from tests.serving import free_port, started, wait_for
from tests.store.logs import power_csv
from wattline.components.dashboard import create_dashboard
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.cache.tables import cache_key
from wattline.store.cache.views import ViewCache


@pytest.fixture
def redis_server(program, tmp_path):
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", tmp_path]
    with listening([program("redis-server"), *options], port) as process:
        yield process, f"redis://127.0.0.1:{port}/0"


def energies_j(client):
    def listed():
        return [run["energy_j"] for run in ok(client.get("/api/runs"))]

    wait_for(lambda: all(listed()))
    return listed()


def test_upload_to_one_then_view_and_revoke_on_the_other(redis_server, tmp_path):
    (process, url), data_dir, power = redis_server, tmp_path / "data", power_csv()
    options = ("--redis", url, "--prefix", "/")  # a prefix has a token generated
    with started(data_dir, *options) as one, started(data_dir, *options) as other:
        (token,) = {server.url.partition("?token=")[2] for server in (one, other)}
        first, second = Remote(one.origin, token), Remote(other.origin, token)
        send(first, base := begin(second), "power.csv", power[:100])
        send(second, base, "power.csv", power, 100)
        run_id = ok(first.post(f"{base}/commit"))["id"]
        assert energy_j(second, run_id) == 1000
        assert energies_j(first) == energies_j(second) == [1000]
        with redis.Redis.from_url(url) as cache:
            assert cache.keys("wattline:*")

        link, holder = act(first, "share", runs=run_id)["copy"], Remote("")
        assert holder.get(link).status_code == 200
        reports = [f"{server.origin}/api/runs/{run_id}/report" for server in (one, other)]
        assert [holder.get(report).status_code for report in reports] == [200, 200]
        act(second, "revoke", secret=link.rpartition("/")[2])
        assert [holder.get(report).status_code for report in reports] == [401, 401]

        act(first, "rename", run=run_id, name="Renamed")
        assert ok(second.get("/api/runs"))[0]["name"] == "Renamed"

        process.kill()
        assert energy_j(second, upload(first, {"power.csv": power_csv(20)})) == 2000
        assert energies_j(first) == energies_j(second) == [2000, 1000]
        ok(second.delete(f"/api/runs/{run_id}"))
        assert first.get(f"/api/runs/{run_id}/report").status_code == 404


def test_drawings_are_stored_by_the_real_apps_cache(tmp_path):
    site = Site(Settings(data_dir=tmp_path))
    server = create_dashboard(site).server
    (backend,) = server.extensions["cache"].values()
    with server.test_request_context():
        assert site.library.view_cache.shared(("view",), lambda: "first", lasting=True) == "first"
    assert backend.get(cache_key("view")) == "first"


def test_a_redis_that_hangs_is_passed_over_and_used_again(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr("wattline.store.cache.views.RETRY_AFTER_S", 0.0)
    process, url = redis_server
    one, other = ViewCache(tmp_path, url), ViewCache(tmp_path, url)
    for cache in (one, other):
        cache.init_app(Flask(__name__))
    assert one.stored(("view",), lambda: "first") == "first"
    process.send_signal(signal.SIGSTOP)
    assert other.stored(("other view",), lambda: "computed") == "computed"
    process.send_signal(signal.SIGCONT)
    assert other.stored(("view",), lambda: "second") == "first"
