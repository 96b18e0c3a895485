"""No secret of a run's files is in anything that is made from them. Every secret is made up."""

import pytest
from click.testing import CliRunner

import wattline
from tests.live.endpoint import receiving
from tests.serving import wait_for
from tests.store.sweeps import RUN_S, gpu_log, train_log, write
from wattline.cli import main
from wattline.recorder.notifier import EVENTS, Notifier

SECRET = "s3cr3t"


def leaky_run(number):
    log = f"Namespace(lr=0.{number}, hub_token='{SECRET}{number}', max_tokens=512)\n" + train_log()
    log += "".join(f"sent {n}.5 to https://h/up?token={SECRET}\n" for n in range(30))
    log += "Traceback (most recent call last):\n"
    log += f"ConnectionError: cannot reach https://me:{SECRET}@tracker/api\n"
    return {
        "train.log": log,
        "config.yaml": f"tokenizer: t5-small\nwandb:\n  api_key: {SECRET}{number}\n",
        "gpu.csv": gpu_log(lambda _at: 100, RUN_S),
    }


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for number in (1, 2):
        write(folder / f"run{number}", leaky_run(number))
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "report run1",
        "report run1 --json",
        "compare run1 run2",
        "compare run1 run2 --json",
        "runs . --json",
        "runs . --csv",
        "runs . --latex",
    ],
)
def test_no_command_prints_a_secret(sweep, monkeypatch, words):
    monkeypatch.chdir(sweep)
    result = CliRunner().invoke(main, words.split(), catch_exceptions=False)
    assert result.exit_code == 0 and result.stdout
    assert SECRET not in result.output


def test_the_report_keeps_what_is_no_secret(sweep):
    report = wattline.read(sweep / "run1").report
    settings = {key: value for config in report["configs"] for key, value in config.items()}
    assert (settings["max_tokens"], settings["tokenizer"]) == (512, "t5-small")
    assert settings["wandb.api_key"] == settings["hub_token"] == "***"
    assert "https://***@tracker/api" in str(report["findings"])


def test_the_offline_page_has_no_secret(sweep, tmp_path):
    CliRunner().invoke(main, ["report", str(sweep / "run1"), "--html", str(tmp_path / "a.html")])
    page = (tmp_path / "a.html").read_text()
    assert "t5-small" in page and SECRET not in page


def test_a_notification_has_no_secret(tmp_path):
    with receiving() as endpoint:
        notifier = Notifier([endpoint.url], EVENTS, tmp_path / "sent")
        notifier.send("failed", "job", f"token={SECRET} failed", f"At s3://me:{SECRET}@h")
        (message,) = wait_for(lambda: endpoint.messages)
    assert (message["title"], message["message"]) == ("token=*** failed", "At s3://***@h")


def test_a_secret_in_a_folders_name_is_in_no_runs_name(tmp_path):
    for seed in (1, 2):
        write(tmp_path / f"lr=0.1,api_key={SECRET}" / f"seed{seed}", {"train.log": train_log()})
    names = ["lr=0.1,api_key=***/seed1", "lr=0.1,api_key=***/seed2"]
    assert sorted(wattline.read_runs(tmp_path)["name"]) == names
    assert SECRET not in CliRunner().invoke(main, ["runs", str(tmp_path), "--json"]).output
