import json
import shutil

import pytest
from click.testing import CliRunner

import wattline
from tests.reports.comparing import compared
from tests.store.sweeps import RUN_S, gpu_log, host_sweep, hydra_sweep, train_log, write
from wattline.analysis.clocks.moments import Moment
from wattline.cli import main
from wattline.live.watched.watcher import Watcher
from wattline.recorder.files import files_under
from wattline.reports.report import build_report
from wattline.reports.summary import Summary
from wattline.store import sources
from wattline.store.catalog import Catalog
from wattline.store.incoming.splitting import split_run
from wattline.store.incoming.uploads import Uploads
from wattline.store.library import Library
from wattline.store.options.given import Answers
from wattline.store.paths.many_runs import summarize_folder
from wattline.store.paths.one_run import folder_of, store_paths
from wattline.store.runs.stored_run import PinnedNote


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def listed(library):
    rows = Catalog(library).listing(0)
    return {row.name.removeprefix("sweep/"): row.id for row in rows}


def stored_summaries(library):
    return {name: Summary(library.open(it).timeline) for name, it in listed(library).items()}


def found_in(path, formats=()):
    folder = folder_of([path], Answers(), path)
    folder.classify_files(formats=formats)
    return folder, folder.find_runs()[0]


def uploaded(library, files, **answers):
    uploads = Uploads(library.data_dir / "uploads", library.runs)
    upload = uploads.begin(None, None, {}, may_split=True)
    for name, path in files.items():
        uploads.append(upload, name, 0, path.read_bytes())
    preview = uploads.preview(upload, given := Answers(**answers))
    ids = uploads.commit_split(upload, given)
    assert uploads.commit_split(upload, given) == ids
    assert len(ids) == len(preview["names"])
    return preview


def read_by(way, folder):
    """Each run's summary by its name, for each way that a folder can come in."""
    if way == "command":
        return {it.name: it.summary for it in summarize_folder(folder, Answers())}
    library = Library(folder.parent / "data")
    if way == "watch":
        (watcher := Watcher(library, [folder])).poll()
        watcher.stop()
    elif way == "drop":
        uploaded(library, {f"sweep/{name}": path for name, path in files_under([folder]).items()})
    elif way == "archive":
        shutil.make_archive(folder, "gztar", folder)
        uploaded(library, {"sweep.tar.gz": folder.with_name("sweep.tar.gz")})
    else:
        split_run(library.runs, store_paths(library.runs, [folder], Answers()).id)
    return stored_summaries(library)


WAYS = ["command", "watch", "drop", "archive", "split"]


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_finds_the_same_runs_and_configurations(tmp_path, way):
    runs = read_by(way, write(tmp_path / "sweep", hydra_sweep()))
    assert {name: (run.config, run.energy_j) for name, run in runs.items()} == {
        str(n): ({"optimizer.lr": (0.1, 0.001)[n // 2], "seed": n % 2}, (100 + 10 * n) * RUN_S)
        for n in range(4)
    }


@pytest.mark.parametrize("way", WAYS)
def test_a_hosts_log_serves_each_run_and_is_parsed_and_stored_once(tmp_path, way, monkeypatch):
    files = host_sweep() | {"lr=0.4/train.log": train_log(stamped=False)}
    files["lr=0.5/train.log"] = train_log(9 * 86_400 + 1234)
    parsed, feed = [], sources._Parsing.feed

    def counting(parsing, *more):
        parsed.append(parsing.path.stat().st_size)
        return feed(parsing, *more)

    monkeypatch.setattr(sources._Parsing, "feed", counting)
    runs = read_by(way, write(tmp_path / "sweep", files))
    expected_j = {f"lr=0.{n + 1}": (200 + 100 * n) * RUN_S for n in range(3)}
    for name in ("lr=0.4", "lr=0.5"):  # nothing says which part of the log is theirs
        assert runs.pop(name).energy_j is None
    assert {name: run.energy_j for name, run in runs.items()} == pytest.approx(expected_j, rel=0.02)
    assert runs["lr=0.2"].config == {"lr": 0.2}
    assert parsed.count(len(files["gpu.csv"])) <= 1 + (way == "watch")  # which also samples it
    assert len({path.stat().st_ino for path in tmp_path.glob("data/runs/*/files/gpu.csv")}) <= 1


@pytest.mark.parametrize(
    ("log", "gpus"),
    [
        (train_log(stamped=False), ()),
        (train_log(9 * 86_400 + 1234), ()),
        (train_log(stamped=False), ("0",)),
    ],
    ids=["no clock", "another day", "its GPUs are chosen"],
)
def test_a_hosts_whole_log_is_never_taken_for_one_runs_energy(tmp_path, log, gpus):
    read_by("drop", write(tmp_path / "sweep", host_sweep() | {"lr=0.4/train.log": log}))
    ids = listed(library := Library(tmp_path / "data"))
    runs = [(name, library.open(ids[name], gpus).timeline) for name in ("lr=0.1", "lr=0.4")]
    energies_j = [run["energy_j"] for run in compared(runs)["runs"]]
    assert energies_j == [pytest.approx(200 * RUN_S, rel=0.02), None]
    warnings = [" ".join(build_report(timeline)["warnings"]) for _, timeline in runs]
    assert ["gpu.csv serves other runs too" in text for text in warnings] == [False, True]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.log": "loss", "b.log": "auc"}, True),
        ({"a.log": "loss", "b.log": "auc", "c.log": "loss"}, False),
        ({"a/x.log": "loss", "b/x.log": "auc"}, False),
        ({"cap200.csv": None, "cap300.csv": None}, False),
    ],
)
def test_only_loose_files_with_no_curve_in_common_may_be_one_run(tmp_path, files, expected):
    def log(metric):
        lines = (f"step {step} {metric}={1 / step:.3f}\n" for step in range(1, 9))
        return "".join(lines) if metric else gpu_log(lambda _at: 100, 9)

    folder = write(tmp_path, {name: log(metric) for name, metric in files.items()})
    opened, runs = found_in(folder)
    assert (len(runs), opened.may_be_one_run(runs)) == (len(files), expected)


def slurm_sweep(says, config=""):
    """Jobs 71 and 72, which write the folders `out/adam` and `out/sgd`."""
    files = {}
    for job, name in ((71, "adam"), (72, "sgd")):
        files[f"logs/slurm-{job}.out"] = says.format(name) + "\n" + train_log(stamped=False)
        files[f"out/{name}/train.log"] = train_log()
        files[f"out/{name}/config.yaml"] = f"optimizer: {name}\n{config.format(job)}"
    return files


@pytest.mark.parametrize(
    ("says", "config", "count"),
    [
        ("output_dir='/scratch/ann/sweep/out/{}',", "", 2),
        ("Loading out/adam/best.pt\nSaving the model to ./out/{}/last.pt", "", 2),
        ("Starting", "slurm_job_id: {}", 2),
        ("Loading the teacher from out/{}/best.pt", "", 4),
        ("Output directory: out/adam", "", 4),
        ("Logging to out/adam\nLogging to out/sgd", "", 4),
        ("Starting", "teacher_job_id: {}", 4),
    ],
)
def test_slurms_output_joins_the_one_folder_that_its_job_wrote(tmp_path, says, config, count):
    folder = write(tmp_path, slurm_sweep(says, config))
    runs = {run.name: run.origins.values() for run in found_in(folder)[1]}
    assert len(runs) == count
    assert ("logs/slurm-72.out" in runs["out/sgd"]) == (count == 2)


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_joins_slurms_output_and_rotated_readings(tmp_path, way):
    files = slurm_sweep("Writing logs to out/{}")
    for n in range(2):
        files[f"gpu-000{n}.csv"] = gpu_log(lambda _at: 100, 150 * n + 150, 151 * n)
    runs = read_by(way, write(tmp_path / "sweep", files))
    assert {name: run.energy_j for name, run in runs.items()} == pytest.approx(
        {"out/adam": 100 * RUN_S, "out/sgd": 100 * RUN_S}, rel=0.01
    )


def test_a_watched_hosts_log_grows_for_runs_that_come_later(tmp_path):
    files, library = host_sweep(), Library(tmp_path / "data")
    rows = files.pop("gpu.csv").splitlines(keepends=True)
    watcher = Watcher(library, [write(tmp_path / "sweep", {"gpu.csv": "".join(rows[:500])})])
    for number, (name, log) in enumerate(files.items()):
        watcher.poll()
        stored_summaries(library)
        write(tmp_path / "sweep", {name: log, "gpu.csv": "".join(rows[: 1400 + 900 * number])})
    watcher.poll()
    watcher.stop()
    energies_j = {name: run.energy_j for name, run in stored_summaries(library).items()}
    del energies_j["sweep"]  # the GPU log came first, and was a run
    expected_j = {f"lr=0.{n + 1}": (200 + 100 * n) * RUN_S for n in range(3)}
    assert energies_j == pytest.approx(expected_j, rel=0.02)


def test_a_split_keeps_every_file_and_note_and_can_be_undone(tmp_path):
    library = Library(tmp_path / "data")
    folder = write(tmp_path / "sweep", host_sweep() | {"notes.md": "An idea"})
    whole = store_paths(library.runs, [folder], Answers())
    moment = Moment.of(library.open(whole.id).timeline.alignment, 1600)
    with library.runs.edit(whole.id) as run:
        run.notes.append(PinnedNote("Look", 1600, moment=moment))
    parts = [library.open(part) for part in split_run(library.runs, whole.id)]
    assert [[(note.text, note.start) for note in part.notes] for part in parts] == [
        *([], [("Look", 1600)], [])
    ]
    assert "other files/notes.md" in [file.path for file in parts[0].run.files]
    library.runs.set_deleted(whole.id, True)
    assert len(listed(library)) == 3
    library.runs.set_deleted(whole.id, False)
    assert listed(library) == {"sweep": whole.id}


def test_the_command_groups_seeds_and_lists_an_unreadable_run(tmp_path):
    damaged = {"4/my_app.log": bytes(range(256)) * 9, "4/.hydra/config.yaml": "seed: 0\n"}
    folder = write(tmp_path / "sweep", hydra_sweep() | damaged)
    answer = json.loads(command("runs", folder, "--json").stdout)
    assert [run["best"] for run in answer["runs"]] == [0.7, 0.71, 0.72, 0.73, None]
    assert answer["runs"][4]["problem"].startswith("my_app.log: ")
    means_j = {str(it["config"]): it["energy_j"]["mean"] for it in answer["groups"]}
    assert means_j["{'optimizer.lr': 0.001}"] == 125 * RUN_S
    table = wattline.read_runs(folder)
    assert table["energy_j"].tolist()[:4] == [run["energy_j"] for run in answer["runs"][:4]]
    assert table["config.seed"].tolist()[:4] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("flags", "text"),
    [([], "optimizer.lr"), (["--csv"], "config.seed"), (["--latex"], "\\begin{tabular}")],
)
def test_the_commands_forms(tmp_path, flags, text):
    assert text in command("runs", write(tmp_path, hydra_sweep()), *flags).stdout


def test_bad_input_names_its_cause(tmp_path):
    write(tmp_path, {"empty/README": "Nothing yet", "cut.zip": b"PK\x03\x04 and no more"})
    assert "There are no runs in" in command("runs", tmp_path / "empty").stderr
    assert "cut off or damaged" in command("runs", tmp_path / "cut.zip").stderr
    with pytest.raises(wattline.InputError, match="does not exist"):
        wattline.read_runs(tmp_path / "gone")


def test_a_report_of_many_runs_says_so_and_a_report_of_one_does_not(tmp_path):
    folder = write(tmp_path / "sweep", hydra_sweep())
    result = command("report", folder, "--json")
    assert json.loads(result.stdout)["sources"]
    assert "looks like 4 runs" in result.stderr
    assert f"wattline runs {folder}" in result.stderr
    assert command("report", folder / "0", "--json").stderr == ""


@pytest.mark.parametrize(
    ("name", "text", "config"),
    [
        ("hparams.yaml", "size: !!python/tuple [2, 3]\n", {"size": [2, 3]}),
        ("hparams.yaml", "day: 2026-01-05\n", {"day": "2026-01-05"}),
        ("hparams.yaml", "a: !!python/object:argparse.Namespace {lr: 1}\n", {"a.lr": 1}),
        ("config.json", '{"net": {"drop": 0.5}, "power": 0.9}', {"net.drop": 0.5, "power": 0.9}),
        ("config.yaml", "_wandb: {value: {}}\nwd:\n  value: 5e-4\n", {"wd": 0.0005}),
        ("config.yaml", "a: [\n", {}),
        ("config.yaml", "a: &a [*a]\n", {}),
    ],
)  # fmt: skip
def test_configuration_files(tmp_path, name, text, config):
    write(tmp_path, {f"a/{name}": text, "a/train.log": train_log()})
    (run,) = summarize_folder(tmp_path, Answers())
    assert (run.summary.config, run.summary.unread_files) == (config, not config)


def test_listing_runs_parses_each_small_file_once(tmp_path, monkeypatch):
    files = {f"lr=0.{n}/train.log": train_log() for n in (1, 2)}
    parsed, feed = [], sources._Parsing.feed

    def counting(parsing, *more):
        parsed.append(parsing.path)
        return feed(parsing, *more)

    monkeypatch.setattr(sources._Parsing, "feed", counting)
    runs = summarize_folder(write(tmp_path / "sweep", files), Answers())
    assert [bool(run.summary.scores) for run in runs] == [True, True]
    assert sorted(parsed) == [tmp_path / "sweep" / name for name in files]
