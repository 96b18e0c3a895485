"""Which recorders make one run."""

import os
from unittest import mock

import pytest

from wattline.recorder.joining import choose_run, identify

TRAIN = ["python", "train.py"]


def identify_in(command, key, environment, user=""):
    with mock.patch.dict(os.environ, environment, clear=True):
        return identify(command, key, user)


def runs_of(*recorders):
    """The number of the run that each (command, key, environment) joins."""
    runs, chosen = {}, []
    for recorder in (identify_in(*each) for each in recorders):
        run = choose_run(recorder, runs)
        chosen.append(run := len(runs) if run is None else run)
        runs.setdefault(run, []).append(recorder)
    return chosen


def slurm(task=0, restarts=0, command=TRAIN, **more):
    variables = {"SLURM_JOB_ID": "7", "SLURM_PROCID": str(task), "SLURM_STEP_NUM_TASKS": "2"}
    return command, None, variables | {"SLURM_RESTART_COUNT": str(restarts)} | more


def node(*command):
    """One `srun -N1 -n1` of several."""
    return slurm(0, 0, [*command, "train.py"], SLURM_STEP_NUM_TASKS="1")


def worker(rank, run_id="123", restarts=0, address="node-a"):
    variables = {"TORCHELASTIC_RUN_ID": run_id, "TORCHELASTIC_RESTART_COUNT": str(restarts)}
    return TRAIN, None, variables | {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": address}


def torchrun(*options):
    return ["torchrun", *options, "train.py", "--rdzv-id", "the-scripts-own"], None, {}


TWO_NODES = ["--nnodes", "2", "--rdzv-id=9", "--rdzv_endpoint", "node-a:29400", "--node-rank"]
LAUNCHERS = [["torchrun", *TWO_NODES], ["accelerate", "launch", "--machine_rank"]]
CASES = {
    "tasks and a requeue": ([slurm(0), slurm(1), slurm(1, 1, [*TRAIN, "-r"])], [0, 0, 0]),
    "a retry in the script": ([slurm(0), slurm(1), slurm(0), slurm(1)], [0, 0, 0, 0]),
    "two trainings in one allocation, then a requeue": (
        [slurm(0), slurm(1), slurm(1, 0, ["b"]), slurm(0, 0, ["b"]), slurm(0, 1)],
        [0, 0, 1, 1, 0],
    ),
    "two trainings, and a requeue with another start time": (
        [
            slurm(0, restarts, [command], SLURM_JOB_START_TIME=str(100 * restarts))
            for restarts in (0, 1)
            for command in "ab"
        ],
        [0, 1, 0, 1],
    ),
    "an srun for each node": (
        [node(*launcher, n) for launcher in LAUNCHERS for n in "01"],
        [0, 0, 1, 1],
    ),
    "a node rank that the shell filled in too early": (
        [slurm(n, 0, torchrun(*TWO_NODES, "0")[0]) for n in (0, 1)],
        [0, 0],
    ),
    "another cluster": ([slurm(0), slurm(1, SLURM_CLUSTER_NAME="b")], [0, 1]),
    "a Slurm id used again": ([slurm(), slurm(SLURM_JOB_START_TIME="5")], [0, 1]),
    "workers and a restart": ([worker(0), worker(1), worker(1, restarts=1, address="b")], [0] * 3),
    "a torchrun id used again": ([worker(0), worker(1), worker(1), worker(0)], [0, 0, 1, 1]),
    "one id at once in two jobs": ([worker(0), worker(0, address="b"), worker(1)], [0, 1, 0]),
    "the default id": (
        [worker(0, "none"), worker(1, "none", address="b"), worker(1, "none")],
        [0, 1, 0],
    ),
    "the default id alone": ([(TRAIN, None, {"TORCHELASTIC_RUN_ID": "none"})] * 2, [0, 1]),
    "torchrun as the command": ([torchrun(*TWO_NODES, n) for n in "0101"], [0, 0, 1, 1]),
    "torchrun on one host": ([torchrun("--standalone")] * 2, [0, 1]),
    "a given key": ([(TRAIN, "a", {}), (["b"], "a", slurm()[2]), (TRAIN, "b", {})], [0, 0, 1]),
    "no key": ([(TRAIN, None, {})] * 2, [0, 1]),
}


@pytest.mark.parametrize(("recorders", "expected"), CASES.values(), ids=CASES)
def test_recorders_of_one_job_make_one_run(recorders, expected):
    assert runs_of(*recorders) == expected


def test_nodes_with_an_srun_each_and_no_rank_are_told_apart_by_their_hosts(monkeypatch):
    recorders = []
    for host in "ab":
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        recorders.append(identify_in(*node("torchrun", *TWO_NODES[:-1])))
    assert [recorder.task for recorder in recorders] == ["a", "b"]
    assert choose_run(recorders[1], {"run": recorders[:1]}) == "run"
