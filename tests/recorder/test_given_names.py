"""The commands that store nothing call a recording by its `--name`."""

import json

from click.testing import CliRunner

from wattline.cli import main
from wattline.recorder.folder import METRICS, claim
from wattline.recorder.job_file import RunLabels
from wattline.recorder.joining import identify


def test_runs_and_report_use_the_given_name(tmp_path):
    for folder, name in {"a": "wide", "b": "base", "c": "base", "d": ""}.items():
        files = claim(tmp_path / folder, identify(["true"], None), False, RunLabels(name))
        rows = (json.dumps({"step": step, "loss": 1 / step}) for step in range(1, 9))
        files.path(METRICS).write_text("\n".join(rows))
        files.tidy(False)
    listed = CliRunner().invoke(main, ["runs", str(tmp_path), "--json", "--leave-out", "wide"])
    left_out = {run["name"]: bool(run["left_out"]) for run in json.loads(listed.stdout)["runs"]}
    assert left_out == {"wide": True, "base, b": False, "base, c": False, "d": False}
    assert "wide" in CliRunner().invoke(main, ["report", str(tmp_path / "a")]).stdout
