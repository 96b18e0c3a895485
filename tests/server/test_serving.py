"""The real process: how it starts, stops, is killed and refuses."""

import gzip
import re
import socket
import subprocess
import sys

import psutil
import pytest

from tests.server.clients import KEY, Remote, begin, energy_j, ok, send, upload, zipped
from tests.serving import ROOT, WATTLINE, started, wait_for
from tests.store.logs import power_csv, train_log


def test_it_prints_the_run_s_link_and_ends_cleanly(tmp_path):
    (tmp_path / "power.csv").write_bytes(power_csv())
    with started(tmp_path / "data", tmp_path / "power.csv") as server:
        run_id = re.fullmatch(r"http://127\.0\.0\.1:\d+/runs/(\w+)\?token=\w+", server.url)[1]
        client = Remote(server.origin)
        assert energy_j(client, run_id) == 1000
        # Unless told not to, waitress drops these headers before the guard sees them.
        for header in ("X-Forwarded-For", "Forwarded"):
            assert client.get("/api/runs", headers={header: "for=192.0.2.1"}).status_code == 401
        server.process.terminate()
        assert server.process.wait(15) == 0
        assert "Traceback" not in server.output


def test_a_port_that_is_taken_is_a_plain_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [*WATTLINE, "--port", str(port), "--data-dir", tmp_path]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr == f"Error: Port {port} is in use. Choose another with --port.\n"


def test_kill_9_during_upload_parsing_and_streaming(tmp_path):
    power, small = power_csv(), train_log(1_000)
    long = small * 400
    with started(tmp_path) as server:
        client = Remote(server.origin)
        unfinished = begin(client)
        send(client, unfinished, "power.csv", power[:200])
        streamed = ok(client.post("/api/streams", json={"key": KEY}))["id"]
        send(client, f"/api/streams/{streamed}", "power.csv", power[:300])
        parsing = upload(client, {"long.log": long, "power.csv": power})
        client.session.close()
        with socket.create_connection(("127.0.0.1", int(server.origin.rpartition(":")[2]))) as half:
            half.sendall(
                f"GET /api/runs/{parsing}/report HTTP/1.1\r\nHost: localhost\r\n\r\n"
                f"PUT {unfinished}/files/power.csv?offset=200 HTTP/1.1\r\nHost: localhost\r\n"
                "Content-Length: 100\r\n\r\nhalf of a piece".encode()
            )
            wait_for(lambda: list(tmp_path.glob("cache/tables/*/progress")))
            server.kill()
    assert list(tmp_path.glob("cache/tables/*/progress"))
    with started(tmp_path) as server:
        client = Remote(server.origin)
        assert ok(client.get(unfinished)) == {"sizes": {"power.csv": 200}}
        send(client, unfinished, "power.csv", power, 200)
        uploaded = ok(client.post(f"{unfinished}/commit"))["id"]
        assert ok(client.post("/api/streams", json={"key": KEY}))["sizes"] == {"power.csv": 300}
        send(client, f"/api/streams/{streamed}", "power.csv", power, 300)
        assert [energy_j(client, each) for each in (uploaded, streamed, parsing)] == [1000] * 3
        (series,) = ok(client.get(f"/api/runs/{parsing}/report"))["series"]
        assert series["count"] == 400_000


def packed(piece, times):
    return gzip.compress(piece) * times


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps another process's memory")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    row = power_csv().splitlines(keepends=True)[1]
    wide = ",".join(f'"loss_{n}": 1' for n in range(5_001))
    deep = b'{"step": 2, "a": ' + b"[" * 10**6 + b"]" * 10**6 + b"}\n"
    files = {
        "line.log.gz": (packed(b"x" * 2**24, 64), "16,777,216 bytes"),
        "size.csv.gz": (gzip.compress(power_csv()) + packed(row * 200_000, 200), "67,108,864"),
        "deep.jsonl": (b'{"step": 1, "loss": 1}\n' * 3 + deep, "100"),
        "wide.jsonl": (f'{{"step": 1, {wide}}}\n'.encode() * 3, "5,000"),
    }
    with started(tmp_path, "--max-file-size", "64MiB") as server:
        client, process = Remote(server.origin), psutil.Process(server.process.pid)
        assert energy_j(client, upload(client, {"power.csv": power_csv()})) == 1000
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 600 * 2**20,) * 2)
        for name, (content, limit) in files.items():
            run_id = upload(client, {name: content})
            ok(client.get(f"/api/runs/{run_id}/report"))
            (problem,) = ok(client.get(f"/api/runs/{run_id}/progress"))["problems"]
            assert problem.startswith(name) and limit in problem
        send(client, many := begin(client), "a.zip", zipped({f"{n}": b"" for n in range(2_001)}))
        assert "at most 2,000 files" in client.post(f"{many}/commit").json["error"]
        assert energy_j(client, upload(client, {"power.csv": power_csv()})) == 1000


def test_the_dashboard_starts_without_the_slow_libraries():
    script = "import sys, wattline.components.dashboard; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "dash" in loaded
    assert not {"requests", "rich"} & set(loaded)
