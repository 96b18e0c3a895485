"""Against a real Prometheus on loopback, filled with invented dcgm-exporter series."""

import json
import socket
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import requests

from tests.live.helpers import gpu_rows, log_line, report, seconds, wait_for
from wattline.live.prometheus import importing as prometheus_module
from wattline.live.prometheus.importing import FILE_NAME, Prometheus
from wattline.live.prometheus.log_range import log_range
from wattline.store.errors import StoreError, TooLargeError

T0 = (int(time.time()) // 7200 - 24) * 7200
DAY_S = 86_400
AWKWARD = 'a"b\\c} or {x=~".*'
NEWER_METRICS = {
    "BOARD_POWER_WATTS": 100,
    "FB_USED_BYTES": 3 * 2**30,
    "GPU_UTIL_RATIO": 0.57,
    "GPU_TEMP_CELSIUS": 61,
}


def series(metric, uuid, points, **labels):
    labels = {"UUID": uuid, "gpu": "0", "Hostname": uuid, "modelName": "Invented, 80GB"} | labels
    text = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items() if value)
    return [f"DCGM_FI_DEV_{metric}{{{text}}} {value} {T0 + at}" for at, value in points]


def steady(value, start=0, end=600):
    return [(at, value) for at in range(start, end + 1, 30)]


def invented():
    for node in range(8):
        host = {"Hostname": "", "hostname" if node % 2 else "Hostname": f"node{node}"}
        for gpu in range(8):
            labels = {"gpu": str(gpu), "hpc_job": "64", **host}
            yield series("POWER_USAGE", f"GPU-{node}-{gpu}", steady(100 + node), **labels)
            yield series("FB_USED", f"GPU-{node}-{gpu}", steady(1000 + gpu), **labels)
    yield series("POWER_USAGE", "holes", [*steady(100, 0, 270), *steady(100, 330, 600)])
    yield series("POWER_USAGE", "nan", [*steady(100, 0, 270), (300, "NaN"), *steady(100, 330)])
    yield series("GPU_TEMP", "nan", steady(60))
    yield series("GPU_UTIL", "nan", steady("NaN"))
    for part, memory_mib in (("1", 1000), ("2", 500)):
        yield series("POWER_USAGE", "mig", steady(200), GPU_I_ID=part)
        yield series("FB_USED", "mig", steady(memory_mib), GPU_I_ID=part)
    yield series("POWER_USAGE", "twice", steady(100), job="one")
    yield series("POWER_USAGE", "twice", steady(100, 7, 590), job="two")
    pod = {"pod": "exporter", "Hostname": "", "instance": "worker:9400"}
    mine = [*steady(300, 0, 150), *steady(300, 450, 600)]
    yield series("POWER_USAGE", "shared", mine, exported_pod=AWKWARD, **pod)
    yield series("POWER_USAGE", "shared", steady(50, 180, 420), exported_pod="other", **pod)
    for watts, namespace in ((100, "team-a"), (250, "team-b")):
        pod = {"pod": "worker-0", "namespace": namespace}
        yield series("POWER_USAGE", namespace, steady(watts, 1500, 1560), **pod)
    # An upgrade to version 4.9, after which one scraper still gets the older name.
    yield series("POWER_USAGE", "upgraded", steady(100, 9000, 9450), hpc_job="49")
    for metric, value in NEWER_METRICS.items():
        yield series(metric, "upgraded", steady(value, 9300, 9600), hpc_job="49")
    yield series("POWER_USAGE", "long", [(at, 100) for at in range(-60_000, 0, 5)])


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    lines = [line for each in invented() for line in each]
    (folder / "series").write_text("\n".join([*lines, "# EOF\n"]))
    (folder / "prometheus.yml").write_text("{}")
    backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "series", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--query.max-samples=4000",
    ]
    command = [program("prometheus"), *options, f"--web.listen-address={address}"]

    def ready():
        with suppress(requests.ConnectionError), requests.Session() as session:
            session.trust_env = False
            return session.get(f"http://{address}/-/ready", timeout=5).ok

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(ready, 60)
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.fixture
def run_id(library):
    return library.runs.create("Job", {}).id


@pytest.fixture
def fetch(server, library, run_id):
    def fetch(*uuids, job=(), start=0, end=600):
        count = Prometheus(server).import_into(library, run_id, T0 + start, T0 + end, uuids, job)
        found = report(library, run_id)
        assert found["gpu"]["samples"] == count
        return found["gpu"]

    return fetch


def test_inventory(server):
    found = Prometheus(server + "/").gpus(T0, T0 + 600, set())
    nodes = [(gpu.host, gpu.number, gpu.uuid) for gpu in found if gpu.host.startswith("node")]
    assert nodes == [(f"node{n}", str(g), f"GPU-{n}-{g}") for n in range(8) for g in range(8)]
    assert {gpu.host for gpu in found if gpu.uuid in ("mig", "shared")} == {"mig", "worker"}
    assert len(found) == 64 + 5
    assert Prometheus(server).gpus(T0 + 700, T0 + 900, set()) == []


def test_the_metrics_of_newer_exporters_continue_the_older_ones(server, fetch, library, run_id):
    (found,) = Prometheus(server).gpus(T0 + 9500, T0 + 9600, set())
    (listed,) = Prometheus(server).jobs(T0 + DAY_S + 9000, T0 + DAY_S + 9700, set())
    assert (found.uuid, listed.name, listed.gpu_count) == ("upgraded", "Job 49", 1)
    assert listed.end_s >= T0 + 9600
    assert fetch("upgraded", start=9000, end=9600)["energy_j"] == 60_000
    last = gpu_rows(library, run_id, FILE_NAME)[-1]
    names = ("memory_mib", "utilization_pct", "temperature_c")
    assert [float(last[name]) for name in names] == [3072, 57, 61]


def test_jobs_are_listed_and_namespaces_stay_apart(server, fetch):
    _, *listed = Prometheus(server).jobs(T0 + DAY_S + 1, T0 + DAY_S + 7000, warnings := set())
    assert not warnings
    assert {(each.name, each.gpu_count) for each in listed} == {
        ("Pod team-a/worker-0", 1),
        ("Pod team-b/worker-0", 1),
        (f"Pod {AWKWARD}", 1),
        ("Pod other", 1),
        ("Job 64", 64),
    }
    chosen = listed[1]
    gpu = fetch(job=chosen.labels, start=chosen.start_s - T0, end=chosen.end_s - T0)
    assert (gpu["count"], gpu["energy_j"]) == (1, pytest.approx(250 * 60))


def test_64_gpus_stay_apart_by_host(fetch, library, run_id):
    gpu = fetch(job=[("hpc_job", "64")])
    assert (gpu["count"], gpu["samples"], gpu["peak_memory_mib"]) == (64, 64 * 21, 1007)
    assert gpu["energy_j"] == pytest.approx(sum(8 * 600 * (100 + node) for node in range(8)))
    gpus = library.open(run_id).timeline.gpus
    assert {(g.host, g.index, g.peak("power_w").value, g.info.name) for g in gpus} == {
        (f"node{node}", str(index), 100 + node, "Invented, 80GB")
        for node in range(8)
        for index in range(8)
    }


@pytest.mark.parametrize("uuid", ["holes", "nan"])
def test_one_missing_reading_is_a_hole(fetch, uuid):
    gpu = fetch(uuid)
    assert (gpu["samples"], gpu["peak_memory_mib"]) == (20, None)
    assert gpu["energy_j"] == pytest.approx(100 * 540)


def test_mig_slices_share_power_and_add_up_memory(fetch, library, run_id):
    gpu = fetch("mig")
    assert any("MIG slices" in text for text in report(library, run_id)["warnings"])
    assert (gpu["count"], gpu["samples"], gpu["peak_memory_mib"]) == (1, 21, 1500)
    assert gpu["energy_j"] == pytest.approx(200 * 600)


def test_a_gpu_scraped_twice_counts_once(fetch):
    gpu = fetch("twice")
    assert (gpu["samples"], gpu["energy_j"]) == (21, pytest.approx(100 * 600))


def test_a_job_is_not_charged_between_its_stretches(fetch):
    assert fetch(job=[("exported_pod", AWKWARD)])["energy_j"] == pytest.approx(300 * 300)


def test_a_gpu_has_no_hole_where_its_job_changes(fetch, library, run_id):
    assert fetch("shared")["samples"] == 21
    assert not any(row["after_gap"] for row in gpu_rows(library, run_id, FILE_NAME))


def test_a_long_range_comes_in_pages_that_the_server_allows(fetch, library, run_id):
    gpu = fetch("long", start=-60_000, end=0)
    assert gpu["energy_j"] == pytest.approx(100 * 59_995)
    times_s = [seconds(row) for row in gpu_rows(library, run_id, FILE_NAME)]
    assert times_s == list(range(T0 - 60_000, T0, 5))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"uuids": [".*", "GPU-0-0|mig"]}, "no power readings"),
        ({"job": [("pod", '"} or {gpu="0')]}, "no power readings"),
        ({"job": [('gpu="0",pod', "x")]}, "one of the labels"),
        ({"start_s": T0 + 700, "end_s": T0 + 800}, "no power readings"),
        ({"end_s": T0}, "must end after it starts"),
        ({"end_s": float("nan")}, "must end after it starts"),
        ({"start_s": T0 - 32 * 86_400}, "at most 31 days"),
    ],
)
def test_a_refusal_leaves_the_run_alone(server, library, run_id, choice, message):
    with pytest.raises(StoreError, match=message):
        Prometheus(server).import_into(
            library, run_id, **{"start_s": T0, "end_s": T0 + 60} | choice
        )
    assert library.runs.get(run_id).files == []


def test_limits_on_what_comes_back(fetch, monkeypatch):
    monkeypatch.setattr(prometheus_module, "MAX_SAMPLES", 100)
    with pytest.raises(TooLargeError, match="limit of 100 samples"):
        fetch()
    monkeypatch.setattr(prometheus_module, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(TooLargeError, match="sent too much"):
        fetch()


def test_a_wrong_path(server):
    with pytest.raises(StoreError, match="HTTP 404"):
        Prometheus(server + "/wrong").gpus(T0, T0 + 60, set())


def unzoned(zone):
    return "".join(log_line(step, T0 + 60 * step, zone) for step in range(1, 10))


def zoned(zone):
    stamps = [datetime.fromtimestamp(T0 + 60 * step, zone).isoformat() for step in range(1, 10)]
    return "time,step,loss\n" + "".join(f"{stamp},{n},0.5\n" for n, stamp in enumerate(stamps))


def yearless(zone):
    return "".join(
        f"I{datetime.fromtimestamp(T0 + 60 * step, zone):%m%d %H:%M:%S.%f} 7 train.py:9] "
        f"step: {step} loss: 0.5\n"
        for step in range(1, 10)
    )


SERVER_ZONE, OTHER_ZONE = ZoneInfo("America/St_Johns"), timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    ("logs", "said"),
    [
        ([unzoned(SERVER_ZONE)], "this server's, UTC-0"),
        ([yearless(SERVER_ZONE)], "no year"),
        ([zoned(OTHER_ZONE)], "do not depend on a zone"),
        ([zoned(OTHER_ZONE), unzoned(OTHER_ZONE)], "read as UTC+09:00"),
        ([zoned(OTHER_ZONE), unzoned(UTC)], "read as UTC."),
    ],
)
def test_the_default_range_aligns_by_clock(server, library, run_id, tmp_path, zone, logs, said):
    zone(SERVER_ZONE.key)
    for number, text in enumerate(logs):
        (path := tmp_path / f"{number}.log").write_text(text)
        library.runs.add_files(run_id, {path.name: path})
    start_s, end_s, _, text = log_range(library.open(run_id).timeline)
    assert (start_s, end_s) == (T0 + 60, T0 + 540)
    assert said in text
    assert Prometheus(server).import_into(library, run_id, start_s, end_s, ["mig"]) == 17
    timeline = library.open(run_id).timeline
    assert timeline.alignment.mode == "clock"
    assert [metric.curve.span for metric in timeline.metrics] == [(0, 480)] * len(logs)
    assert log_range(timeline)[:2] == (start_s, end_s)


def test_a_log_with_no_clock_has_no_default_range(library, run_id, tmp_path):
    (path := tmp_path / "train.log").write_text(log_line(1) + log_line(2))
    library.runs.add_files(run_id, {path.name: path})
    assert log_range(library.open(run_id).timeline) is None
