import json

from click.testing import CliRunner

from tests.example_sweep import example_runs
from wattline.cli import main


def test_compare_takes_more_runs_than_fit_side_by_side(tmp_path):
    runs = example_runs()[:12]
    for run in runs:
        (tmp_path / run.name).mkdir(parents=True)
        for path, content in run.files.items():
            (tmp_path / run.name / path).write_bytes(content)
    command = ["compare", *(str(tmp_path / run.name) for run in runs)]
    result = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert [run["best"] for run in result["runs"]] == [run.best_auc for run in runs]
    printed = CliRunner().invoke(main, command, env={"COLUMNS": "160"}).stdout
    assert "width=256, 250 W cap has the best" in printed
    assert "the best takes the least energy" in printed
