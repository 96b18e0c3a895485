"""Columns that name their host, and columns that are the host's own."""

import json

import pytest

from tests.data_loaders.fixtures import lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError


@pytest.mark.parametrize(
    "key",
    [
        "system.gpu.{gpu}.powerWatts/l:{host}",
        "run-1 - system/gpu.{gpu}.powerWatts/l:{host}",
        "system/{host}/gpu_{gpu}_power_usage_watts",
    ],
)
def test_each_host_in_a_name_has_gpus_of_its_own(key):
    hosts = {"cpu-node.1": 100, "rack/2": 200}
    rows = [
        {"_timestamp": 1_750_000_000 + n}
        | {key.format(host=host, gpu=gpu): power_w + gpu for gpu in (0, 1)}
        for n in range(3)
        for host, power_w in hosts.items()
    ]
    means = load(lines(*map(json.dumps, rows))).samples.groupby(["host", "gpu"])["power_w"].mean()
    assert means.to_dict() == {(h, str(gpu)): w + gpu for h, w in hosts.items() for gpu in (0, 1)}


def test_a_process_on_one_hosts_gpu_says_nothing_of_anothers():
    row = {"_timestamp": 1_750_000_000, "system.gpu.process.0.powerWatts/l:a": 90}
    row |= {f"system.gpu.0.powerWatts/l:{host}": 90 for host in "ab"}
    gpus = load(lines(json.dumps(row))).info.gpus
    assert {key: it.used_by_job for key, it in gpus.items()} == {
        ("a", "0"): True,
        ("b", "0"): False,
    }


@pytest.mark.parametrize(
    ("unit", "value"), [("megabytes", 1073.741824), ("gigabytes", 1.073741824)]
)
def test_mlflows_memory_is_decimal(unit, value):
    table = lines("timestamp,key,value", f"1750000000,system/gpu_0_memory_usage_{unit},{value}")
    assert load(table).samples["memory_mib"].tolist() == pytest.approx([1024])


@pytest.mark.parametrize(
    "header",
    ["cpu usage (%),memory usage (MB),temperature", "load,mem_used_mb,swap_mb", "rss,memory,util"],
)
def test_a_table_of_the_host_has_no_gpu(header):
    with pytest.raises(LoadError, match="No GPU reading"):
        load(lines(f"time,{header}", *(f"{n},40,{9000 + n},51" for n in range(5))))


@pytest.mark.parametrize("header", ["cpu,memory.used [MiB],temp", "cpu,vram_mb,temp"])
def test_a_gpus_memory_beside_the_cpu_is_read(header):
    assert load(lines(f"time,{header}", "0,40,9000,51", "1,40,9000,51")).samples["memory_mib"][0]
