"""A recording says whose it is and what it ran, however it reaches a server."""

import json
import shlex

import pytest
from click.testing import CliRunner

from tests.recorder.recording import python, run
from tests.recorder.test_joining import identify_in
from wattline import cli
from wattline.data_loaders.limits import Limits
from wattline.recorder.folder import JOB, claim
from wattline.recorder.job_file import RunLabels, completed
from wattline.recorder.joining import choose_run
from wattline.store.incoming.streams import Streams
from wattline.store.options.given import Answers
from wattline.store.paths.one_run import store_paths
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import DEFAULT_PROJECT


@pytest.fixture
def runs(tmp_path):
    return RunStore(tmp_path / "data/runs", Limits())


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("python -u src/train.py --config base.py", "train.py"),
        ("/opt/env/bin/python3.12 -W ignore train.py", "train.py"),
        ("python -m lab.train --config base.py", "lab.train"),
        ("python -m torch.distributed.run --nproc-per-node 2 train.py", "train.py"),
        ("torchrun train.py", "train.py"),
        ("accelerate launch --config_file a.yaml train.py", "train.py"),
        ("srun -n2 env A=b.py python train.py", "train.py"),
        ("bash -c 'cd src && python train.py | tee log'", "train.py"),
        ("bash 'my jobs/run.sh'", "run.sh"),
        ("python -c 'print(1)'", "python"),
        ("yolo train model=a.pt", "yolo"),
        ("", ""),
    ],
)
def test_the_script_is_found_behind_its_launchers(command, script):
    assert completed(RunLabels(), shlex.split(command)).script == script


@pytest.mark.parametrize(
    ("given", "job_name", "name"),
    [
        ("", "", "train.py, lr0.1"),
        ("", "wrap", "train.py, lr0.1"),
        ("", "resnet", "resnet, lr0.1"),
        ("first try", "resnet", "first try"),
    ],
)
@pytest.mark.parametrize("way", ["opened", "streamed"])
def test_a_run_gets_its_recordings_labels(runs, tmp_path, monkeypatch, way, given, job_name, name):
    monkeypatch.setenv("LOGNAME", "user-a")
    monkeypatch.setenv("SLURM_JOB_NAME", job_name)
    labels = completed(RunLabels(given, "images", ("new",)), ["python", "train.py"])
    files = claim(tmp_path / "lr0.1", identify_in([], None, {}), False, labels)
    if way == "opened":
        run_id = store_paths(runs, [files.folder], Answers()).id
    else:
        run_id = Streams(runs).begin("key", "lr0.1").id
        Streams(runs).append(run_id, JOB, 0, files.path(JOB).read_bytes())
    stored = runs.get(run_id)
    assert (stored.name, stored.user, stored.script) == (name, "user-a", "train.py")
    assert (stored.project, stored.tags) == ("images", ["new"])


@pytest.mark.parametrize(
    ("found_as", "name"),
    [("week/wattline-7", "train.py, 7"), ("sweep/lr0.1/seed1", "sweep/lr0.1/seed1")],
)
def test_in_a_folder_of_many_only_a_name_that_nobody_chose_is_replaced(found_as, name):
    labels = RunLabels(script="train.py", folder=found_as.rpartition("/")[2])
    assert labels.name_instead_of(found_as) == name


def header(**labels):
    return json.dumps({"wattline": "recorder", "user": "user-a", **labels}).encode() + b"\n"


def test_a_later_attempt_undoes_no_edit(runs):
    run_id = runs.create("a", {}).id
    runs.append(run_id, JOB, 0, header(name="one", project="images"))
    with runs.edit(run_id) as stored:
        stored.name, stored.project = "renamed", "moved"
    runs.append(run_id, "job-2.jsonl", 0, header(name="one", project="images"))
    assert (runs.get(run_id).name, runs.get(run_id).project) == ("renamed", "moved")


@pytest.mark.parametrize("line", [header(project="x" * 201), header(tags=5), b"[]\n", b"\xff{"])
def test_labels_that_cannot_be_stored_lose_no_file(runs, line):
    run_id = runs.create("a", {}).id
    assert runs.append(run_id, JOB, 0, line) == len(line)
    assert (runs.get(run_id).name, runs.get(run_id).project) == ("a", DEFAULT_PROJECT)


@pytest.mark.parametrize("options", [["--name", "x" * 201], [f"--tag={n}" for n in range(51)]])
def test_such_labels_are_refused_before_the_job_runs(options):
    result = CliRunner().invoke(cli.main, ["record", *options, "--", "false"])
    assert result.exit_code == 2 and "at most" in result.output


@pytest.mark.parametrize(
    ("command", "key"), [(["train"], "baseline"), (["torchrun", "--rdzv-id=1", "a.py"], None)]
)
def test_a_key_joins_only_one_users_recorders(command, key):
    def recorder(user, rank):
        return identify_in(command, key, {"RANK": rank}, user)

    known = {"run": [recorder("user-a", "0")]}
    assert choose_run(recorder("user-a", "1"), known) == "run"
    assert choose_run(recorder("user-b", "1"), known) is None


def test_two_users_with_one_key_and_one_folder_get_two_recordings(gpus, runs, tmp_path):
    for user in ("user-a", "user-b"):
        environment = gpus.environment(LOGNAME=user)
        run(python("print(1)"), tmp_path / "out", environment, setup="options['job_key'] = 'k'")
    stored = [store_paths(runs, [tmp_path / name], Answers()) for name in ("out", "out-2")]
    assert [each.user for each in stored] == ["user-a", "user-b"]
