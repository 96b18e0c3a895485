"""A job that resumes another's checkpoint is joined to it only where the evidence is clear."""

import json

import pytest
from click.testing import CliRunner
from pytest import approx

from tests.store.sweeps import write
from wattline.cli import main
from wattline.live.watched.watcher import Watcher
from wattline.server.settings import Settings
from wattline.server.site import Site

START_S = 1_750_000_000


def job(folder, first, last, *, saves=None, resumes=None, at_s=0, recorded=False, **config):
    """A job that does a step a second at 100 W."""
    args = {"lr": 0.1, "seed": 0, "max_steps": last} | config
    lines = [f"Namespace({', '.join(f'{key}={value}' for key, value in args.items())})"]
    lines += [f"Resuming from checkpoint {resumes}"] * bool(resumes)
    power = ["timestamp,power_w"]
    for step in range(first, last + 1):
        power.append(f"{(now_s := START_S + at_s + step - first)},100")
        if step > first and step % 10 == 0:
            lines.append(f"{now_s}.0 step {step} train_loss={1 / step:.4f} val_auc={step / 500}")
            lines += [f"Saved checkpoint to {saves.format(step)}"] if saves else []
    files = {"train.log": "\n".join([*lines, ""]), "gpu.csv": "\n".join([*power, ""])}
    if recorded:
        files["job.jsonl"] = ""
    return {f"{folder}/{name}": text for name, text in files.items()}


def listed(tmp_path, files):
    answer = CliRunner().invoke(main, ["runs", str(write(tmp_path / "jobs", files)), "--json"])
    result = json.loads(answer.stdout)
    return {run["name"]: run for run in result["runs"]}, result["verdict"]


@pytest.mark.parametrize(
    ("saves", "later"),
    [
        ("ck/a/last.pt", {"saves": "ck/a/last.pt", "resumes": "ck/a/last.pt"}),
        ("/out/a/checkpoint-{}", {"saves": "/out/a/checkpoint-{}"}),
        ("ck/a.pth", {"resumes": "./ck/a.pth"}),
    ],
)
def test_a_job_that_keeps_the_same_checkpoints_is_joined(tmp_path, saves, later):
    files = job("a", 0, 100, saves=saves) | job("b", 100, 200, at_s=1000, **later)
    runs, _ = listed(tmp_path, files | job("c", 0, 50, saves="ck/c/last.pt"))
    assert list(runs) == ["a", "c"]
    assert (runs["a"]["best"], runs["a"]["resumed_from"]) == (0.4, None)
    assert runs["a"]["energy_j"] == approx(20_000, rel=0.02)


def test_a_relaunch_into_one_folder_is_joined_to_the_launch_with_its_seed(tmp_path):
    files = job("out", 0, 100, recorded=True) | job("out-2", 0, 100, recorded=True, seed=1)
    runs, _ = listed(tmp_path, files | job("out-3", 100, 200, at_s=1000, recorded=True, seed=1))
    assert {name: run["best"] for name, run in runs.items()} == {"out": 0.2, "out-2": 0.4}


@pytest.mark.parametrize(
    "others",
    [
        job("b", 100, 200, at_s=1000),
        job("b", 100, 200, at_s=1000, resumes="ck/last.pt", saves="fork/last.pt"),
        job("b", 100, 200, at_s=1000, saves="ck/last.pt", lr=0.2),
        job("b", 100, 200, at_s=1000, saves="ck/last.pt") | job("c", 0, 100, saves="ck/last.pt"),
    ],
    ids=["no word of checkpoints", "a fork", "other settings", "two that it may resume"],
)
def test_an_unclear_one_stays_apart_and_is_not_ranked_on_energy(tmp_path, others):
    runs, verdict = listed(tmp_path, job("a", 0, 100, saves="ck/last.pt") | others)
    assert (runs["a"]["resumed_from"], runs["b"]["resumed_from"]) == (None, 100)
    assert runs["b"]["resumes"] == "a"
    assert "not ranked on energy: b." in verdict


def test_the_job_with_its_output_folder_is_offered_before_one_that_stopped_nearer(tmp_path):
    files = job("a", 0, 120, out="'x'") | job("b", 0, 100, out="'y'")
    runs, _ = listed(tmp_path, files | job("c", 100, 200, at_s=1000, out="'x'"))
    assert runs["c"]["resumes"] == "a"


def test_files_that_are_put_in_one_folder_are_merged(tmp_path):
    later = {name.replace(".", "_2."): it for name, it in job("a", 100, 200, at_s=1000).items()}
    runs, _ = listed(tmp_path, job("a", 0, 100) | later | job("c", 0, 50))
    assert list(runs) == ["a", "c"]
    assert runs["a"]["energy_j"] == approx(20_000, rel=0.02)


def test_a_resumed_job_does_not_win_a_comparison_on_its_own_energy(tmp_path):
    jobs = write(tmp_path, job("whole", 0, 200, seed=1) | job("rest", 150, 200))
    arguments = ["compare", str(jobs / "whole"), str(jobs / "rest")]
    result = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    rest = result["runs"][1]
    assert (rest["target_reached"], rest["target_energy_j"], rest["resumes"]) == (True, None, None)
    assert rest["change"]["energy_j"] is None
    assert result["verdict"].startswith("whole reached eval AUC 0.4")
    assert "≥ 1.389 Wh" in CliRunner().invoke(main, arguments).stdout


def test_runs_that_all_begin_from_one_checkpoint_are_ranked_as_usual(tmp_path):
    files = {}
    for name, lr in {"a": 0.1, "b": 0.2}.items():
        files |= job(name, 100, 200, resumes="base/last.pt", lr=lr)
    runs, verdict = listed(tmp_path, files)
    assert [run["resumed_from"] for run in runs.values()] == [None, None]
    assert "Resumed" not in verdict


def test_the_command_takes_the_user_s_word_on_which_runs_count(tmp_path):
    files = job("a", 0, 100) | job("b", 0, 100, seed=1) | job("c", 0, 50, seed=2, max_steps=100)
    command = ["runs", str(write(tmp_path / "jobs", files)), "--count", "c", "--leave-out"]
    printed = CliRunner().invoke(main, [*command, "a"]).output
    assert "0.1500 ± 0.0707" in printed and "Left out by choice: a." in printed
    CliRunner().invoke(main, [*command, "a", "--html", str(page := tmp_path / "runs.html")])
    assert "Left out by choice" in page.read_text()
    assert "No run is named 'd'" in CliRunner().invoke(main, [*command, "d"]).output


def test_a_watched_job_that_turns_out_to_resume_another_is_not_torn_apart(tmp_path):
    site, later = Site(Settings(data_dir=tmp_path / "data")), job("b", 100, 200, saves="ck/last.pt")
    folder = write(tmp_path / "jobs", job("a", 0, 100, saves="ck/last.pt"))
    watcher = Watcher(site.library, [folder])
    for files in ({}, {"b/gpu.csv": later["b/gpu.csv"]}, later | {"b/config.yaml": "depth: 2\n"}):
        write(folder, files)
        watcher.poll()
    watcher.stop()
    found = {it.name: len(it.run.present) for it in site.catalog.listing(wait_s=60)}
    assert found == {"a": 2, "b": 3}
