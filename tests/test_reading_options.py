"""`explain`, `--mapping`, `wattline.yaml`, and options that have no effect."""

import json
import zipfile

import pytest
from click.testing import CliRunner

import wattline
from wattline.cli import main
from wattline.live.watched.watcher import Watcher
from wattline.reports.report import build_report
from wattline.store.incoming.uploads import Uploads
from wattline.store.library import Library
from wattline.store.options.given import Answers, parse_settings
from wattline.store.paths.one_run import store_paths

LOG = "".join(f"Epoch {n} loss 0.{9 - n}\nheld out: score 0.{n + 4}5\n" for n in range(5))
NO_METRIC = "".join(f"> {n} => 0.{9 - n}1\n" for n in range(5))
POWER = "timestamp,a,b\n" + "".join(f"2025-01-01 00:00:0{n},100,200\n" for n in range(5))
MAPPING = """\
lines:
- line: Epoch {} loss {}
- line: 'held out: score {}'
  split: eval
  numbers:
    1: {name: auc}
"""
CURVE = "lines:\n- line: '> {} => {}'\n  numbers: {1: step, 2: {name: loss}}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def names(report):
    return sorted(f"{it['split']} {it['name']}" for it in report["series"])


def stored_reports(library):
    return [build_report(library.open(it).timeline) for it in sorted(library.runs.ids())]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "here", {"train.log": LOG, "map.yaml": MAPPING}))
    return tmp_path / "here"


def test_explain_labels_each_number_and_follows_the_options(here):
    (here / "train.log").write_text(LOG.replace("Epoch", "words " * 30 + "Epoch"))
    text = run("explain", "train.log", "--mapping", "map.yaml", "--set", "main=auc").output
    assert "1  0.45  eval auc, by epoch, higher is better, main score" in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_printed_mapping_makes_the_reading_checked(here):
    assert "reading unchecked" in run("report", "train.log").output
    (here / "own.yaml").write_text(run("explain", "train.log", "--yaml").output)
    assert "unchecked" not in run("report", "train.log", "--mapping", "own.yaml").output


def test_a_log_with_no_metric_is_explained_and_gets_a_rule_to_start_from(here):
    (here / "odd.log").write_text(NO_METRIC)
    assert run("report", "odd.log").exit_code == 1
    assert "2  0.91  not drawn" in run("explain", "odd.log").output
    offered = run("explain", "odd.log", "--yaml").output
    (here / "own.yaml").write_text(offered.replace("\n#-", "\n-").replace("\n#  ", "\n  "))
    assert 0.91 in wattline.read("odd.log", mapping="own.yaml").metrics["value"].tolist()


def test_a_table_is_explained_and_mapped_by_column(here):
    rows = "".join(f"{n},0.{n + 4},0.{9 - n}\n" for n in range(5))
    write(here, {"t.csv": "epoch,auc,loss\n" + rows})
    assert "5 rows" in run("explain", "t.csv").output
    write(here, {"own.yaml": "lines:\n- line: table\n  numbers: {auc: {split: train}}"})
    assert names(wattline.read("t.csv", mapping="own.yaml").report) == ["train auc", "train loss"]
    write(here, {"own.yaml": "lines:\n- line: table\n  numbers: {f1: {split: train}}"})
    assert "The mapping has no effect" in run("report", "t.csv", "--mapping", "own.yaml").output


def test_every_command_takes_a_mapping(here):
    write(here, {"runs/a/train.log": LOG, "runs/b/train.log": LOG})
    for words in (["runs", "runs"], ["compare", "runs/a", "runs/b"]):
        result = json.loads(run(*words, "--json", "--mapping", "map.yaml").output)
        assert [(it["score"]["name"], it["unchecked"]) for it in result["runs"]] == [
            ("auc", False)
        ] * 2
    table = wattline.read_runs("runs", set={"rename": "auc:area"}, mapping="map.yaml")
    assert table["metric"].tolist() == ["eval area"] * 2
    # The mapping lies in this folder, and is none of its run's settings.
    assert wattline.read("train.log", "map.yaml", mapping="map.yaml").report["configs"] == []


def test_a_bad_mapping_is_refused_with_its_file_and_line(here):
    write(here, {"map.yaml": MAPPING.replace("split", "splt")})
    assert (
        "map.yaml: Line 4: Unknown key"
        in run("report", "train.log", "--mapping", "map.yaml").output
    )
    with pytest.raises(wattline.InputError, match="Line 4"):
        wattline.read("train.log", mapping="map.yaml")


@pytest.mark.parametrize(
    "setting",
    [
        *("power=a", "phase=a", "interval_s=1", "time=a", "gpu=a", "memory=a", "gpu_count=2"),
        *("power_unit=mW", "time_unit=ms", "date_order=dmy", "step=Episode", "epoch=round"),
        *("hide=lr", "train.log:rename=lr:rate", "metrics=loss,lr"),
    ],
)
def test_an_option_with_no_effect_is_an_error(here, setting):
    write(here, {"runs/a/train.log": LOG, "runs/b/train.log": LOG})
    commands = ["report train.log", "explain train.log", "runs runs", "compare runs/a runs/b"]
    for command in commands:
        result = run(*command.split(), "--set", setting)
        assert result.exit_code == 1, command
        assert "has no effect" in result.output or "There is no series “lr”" in result.output


def test_an_option_is_fine_if_one_of_its_files_uses_it(here):
    write(here, {"a/train.log": LOG, "a/gpu.csv": POWER, "b/train.log": LOG})
    assert run("compare", "a", "b", "--set", "gpu.csv:power=b").exit_code == 0
    report = wattline.read("a", set=["power=b", "hide=loss", "step=Epoch"]).report
    assert report["gpu"]["peak_power_w"] == 200
    assert not [text for text in report["warnings"] if "effect" in text]
    assert (
        "train.log: power=b has no effect"
        in run("report", "a", "--set", "train.log:power=b").output
    )
    assert (
        "interval_s=1.0 has no"
        in run("report", "a", "--set", "interval_s=1", "--set", "power=b").output
    )
    assert "no effect without a PATH" in run("serve", "--set", "power=b").output


def test_a_misspelled_column_gets_the_tables_own(here):
    write(here, {"gpu.csv": POWER})
    output = run("report", "gpu.csv", "--set", "power=c").output
    assert (
        "power=c has no effect: no table has that column. The columns are: timestamp, a" in output
    )


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("t,a,b,c\n0,9,5,0\n0,9,5,1\n9,9,5,0\n9,9,5,1\n", "time=t time_unit=ms power=A gpu=c"),
        ("t,a,b\n0,9,5\n9,9,5\n", "time=none interval_s=1 memory=b memory_unit=GiB gpu=none"),
        ("power\n90\n200\n90\n200\n", "gpu_count=2 power_unit=mW interval_s=2"),
        ("time,power,doing\n0,90,train\n1,95,eval\n", "phase=doing"),
        ("a,b,c,d\n1,0,0.5,3\n2,0,0.4,3\n", "step=a epoch=b metrics=c"),
        (
            "".join(f"01/02/2025 10:00:0{n} step {n} acc 0.{n}\n" for n in range(4)),
            "date_order=dmy",
        ),
        (LOG, "metrics=loss epoch=none"),
    ],
)
def test_an_option_that_has_an_effect_is_accepted(here, text, settings):
    write(here, {"file": text})
    assert "effect" not in str(wattline.read("file", set=settings.split()).report["warnings"])


@pytest.mark.parametrize("mapping", [" map.yaml", "\n  " + MAPPING.replace("\n", "\n  ")])
def test_wattline_yaml_holds_for_its_folder_and_a_log_beside_it(here, mapping):
    write(here, {"wattline.yaml": f"set: [rename=loss:cost, 'gpu.csv:power=b']\nmapping:{mapping}"})
    for path in (".", "train.log"):
        report = wattline.read(path).report
        assert names(report) == ["eval auc", "train cost"]
        assert (report["configs"], report["warnings"]) == ([], [])
    assert names(wattline.read(".", set="rename=loss:nll").report) == ["eval auc", "train nll"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sett: []", "Line 1: Unknown key 'sett'"),
        ("set:\n  power: a\n  powr: b", "Line 3: powr=b: Unknown choice"),
        ("mapping: ../outside.yaml", "Line 1: This folder has no file"),
        ("mapping: train.log", "train.log: Line 2: This is not YAML"),
    ],
)
def test_a_bad_wattline_yaml_gets_the_line_and_the_cause(here, text, cause):
    write(here, {"wattline.yaml": text, "../outside.yaml": MAPPING})
    for path in (".", "train.log"):
        with pytest.raises(wattline.InputError, match=f"wattline.yaml: {cause}"):
            wattline.read(path)


SWEEP = {"wattline.yaml": "mapping: m.yaml", "m.yaml": CURVE}
SWEEP |= {"a/out.log": NO_METRIC, "b/out.log": NO_METRIC}


def test_a_sweep_is_found_by_its_wattline_yaml(tmp_path):
    table = wattline.read_runs(write(tmp_path, SWEEP))
    assert table[["name", "best"]].values.tolist() == [["a", 0.51], ["b", 0.51]]


@pytest.mark.parametrize("split", [True, False])
def test_a_dropped_folder_is_read_by_its_wattline_yaml(tmp_path, split):
    library = Library(tmp_path)
    uploads = Uploads(tmp_path / "uploads", library.runs)
    upload = uploads.begin(None, None, {}, may_split=True)
    for name, text in SWEEP.items():
        uploads.append(upload, f"sweep/{name}", 0, text.encode())
    assert not split or uploads.preview(upload, Answers())["names"] == ["sweep/a", "sweep/b"]
    uploads.commit_split(upload, Answers()) if split else uploads.commit(upload)
    reports = stored_reports(library)
    assert [set(names(it)) for it in reports] == [{"train loss"}] * (1 + split)
    assert not any(it["configs"] for it in reports)


def test_a_stored_run_keeps_its_options_until_others_are_given(here, tmp_path):
    library = Library(tmp_path / "data")
    with zipfile.ZipFile(archive := tmp_path / "run.zip", "w") as packed:
        packed.writestr("train.log", LOG)
        packed.writestr("wattline.yaml", "mapping: map.yaml")
        packed.writestr("map.yaml", MAPPING)

    def served(*settings):
        store_paths(library.runs, [archive], Answers(by_glob=parse_settings(settings)))
        return stored_reports(library)[0]

    assert names(served("hide=loss")) == ["eval auc"]
    report = served("power=a")
    assert names(report) == ["eval auc", "train loss"]
    assert report["warnings"] == ["power=a has no effect: no table has that column."]


def test_a_watched_folder_follows_options_and_its_wattline_yaml(tmp_path):
    library, folder = Library(tmp_path / "data"), write(tmp_path / "sweep", SWEEP)
    watcher = Watcher(
        library, [folder], None, Answers(by_glob=parse_settings(["a/*:split=loss:eval"]))
    )

    def curves():
        watcher.poll()
        return sorted(name for report in stored_reports(library) for name in names(report))

    assert curves() == ["eval loss", "train loss"]
    write(folder, {"c/out.log": NO_METRIC, "m.yaml": CURVE.replace("loss", "error")})
    assert curves() == ["train error"] * 3
    write(folder, {"wattline.yaml": "not: [valid"})
    assert curves() == ["train error"] * 3
    watcher.stop()
