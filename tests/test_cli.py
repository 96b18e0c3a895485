import json

import pytest
from click.testing import CliRunner

from tests.browser.pages import power_csv
from wattline import cli


@pytest.fixture
def wattline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(
        cli.main, list(map(str, words)), catch_exceptions=False
    )


def test_the_summary_gives_energy_by_phase_and_says_what_is_simulated(wattline, example_folder):
    text = wattline("report", example_folder).stdout
    assert all(word in text for word in ("imulated", " Wh", "Corrected", "AUC was best at"))


def test_the_summary_prints_on_a_terminal_that_has_only_ascii(example_folder):
    result = CliRunner(charset="ascii").invoke(cli.main, ["report", str(example_folder)])
    assert result.exit_code == 0
    assert "Corrected" in result.stdout


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (bytes(range(256)) * 9, "binary"), (None, "not exist")]
)
def test_nothing_readable_exits_with_the_file_and_the_cause(wattline, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.log").write_bytes(content)
    result = wattline("report", "a.log", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "a.log" in result.stderr
    assert cause in result.stderr


def test_choices_apply_to_the_named_file(wattline, tmp_path):
    (tmp_path / "a.csv").write_text(power_csv(["100,300"] * 11, "timestamp,power,rail_b"))
    (tmp_path / "b.csv").write_text("step,loss\n1,0.5\n")

    def energy_j(*words):
        result = wattline("report", "a.csv", "b.csv", "--json", *words)
        return json.loads(result.stdout)["gpu"]["energy_j"]

    assert (energy_j(), energy_j("--set", "a.csv:power=rail_b")) == (1000, 3000)


def test_a_pattern_may_hold_colons_and_equals_signs(wattline, tmp_path):
    (tmp_path / "a.txt").write_text("#1: => 0.5\n#2: => 0.25\n")
    pattern = r"pattern=#(?P<step>\d+): => (?P<loss>\S+)"
    report = json.loads(wattline("report", "a.txt", "--json", "--set", pattern).stdout)
    assert [(each["name"], each["last"]) for each in report["series"]] == [("loss", 0.25)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "power"], "KEY=VALUE"),
        (["--set", "colour=red"], "colour"),
        (["--set", "interval_s=-1"], "interval"),
        (["--set", "c.csv:power=x"], "No file matches"),
        (["--gpus", "7"], "no GPU 7"),
        (["--max-file-size", "big"], "whole number"),
        (["--max-file-size", "10"], "limit"),
    ],
)
def test_a_bad_option_is_named(wattline, tmp_path, words, cause):
    (tmp_path / "a.csv").write_text(power_csv([100] * 5))
    result = wattline("report", "a.csv", *words)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_compare_holds_runs_against_the_chosen_baseline(wattline, tmp_path):
    for name, power_w in (("a", 100), ("b", 150)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "gpu.csv").write_text(power_csv([power_w] * 11))
        scores = [f"{step},{0.5 + step / 25}" for step in range(11)]
        (tmp_path / name / "log.csv").write_text(power_csv(scores, "timestamp,step,val_auc"))
    options = ["--baseline", 2, "--target", 0.69]
    runs = json.loads(wattline("compare", "a", "b", "--json", *options).stdout)["runs"]
    assert [run["target_energy_j"] for run in runs] == [500, 750]
    assert runs[0]["change"]["energy_j"] == pytest.approx(-1 / 3, abs=1e-4)
    assert "0.2083 Wh" in wattline("compare", "a", "b", *options).stdout
    assert wattline("compare", "a").exit_code == 1


@pytest.mark.parametrize("good", [2, 11])
def test_compare_lists_unreadable_runs_and_compares_the_rest(wattline, tmp_path, good):
    names = [f"{n}.csv" for n in range(1, good + 1)]
    for number, name in enumerate(names, 1):
        (tmp_path / name).write_text(power_csv([100 * number] * 11))
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "config.yaml").write_text("lr: 0.1\n")
    (tmp_path / "bad" / "train.log").write_bytes(bytes(range(256)) * 9)
    result = json.loads(wattline("compare", "bad", "gone", *names, "--json").stdout)
    bad, gone, first, second, *_ = result["runs"]
    assert ("binary" in bad["problem"], "not exist" in gone["problem"]) == (True, True)
    assert (bad["energy_j"], first["energy_j"], first["problem"]) == (None, 1000, None)
    assert (result["baseline"], second["change"]["energy_j"]) == (2, 1)
    printed = wattline("compare", "bad", "gone", *names)
    assert (printed.exit_code, "bad cannot be read. train.log" in printed.stderr) == (0, True)
    assert wattline("compare", "bad", names[0]).exit_code == 1


def test_a_malformed_prometheus_url_stops_the_server_from_starting(wattline, tmp_path):
    result = wattline("--data-dir", tmp_path, "--port", 0, "--prometheus", "nonsense")
    assert result.exit_code == 1
    assert "must look like" in result.stderr
