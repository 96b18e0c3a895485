"""A layout settles which files form a run, by every way that a folder comes in."""

import json

import pytest

import wattline
from tests.store.sweeps import RUN_S, gpu_log, host_sweep, train_log, write
from tests.store.test_folders_of_runs import command, listed, stored_summaries, uploaded
from wattline.data_loaders.errors import LoadError
from wattline.live.watched.watcher import Watcher
from wattline.recorder.files import files_under
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.library import Library
from wattline.store.options.given import Answers
from wattline.store.options.layout import parse_layout, settings_of
from wattline.store.paths.many_runs import summarize_folder
from wattline.store.paths.one_run import store_laid_out

LAYOUT = ("curves/{net}.{fold}.txt", "meter/{fold}/{net}.csv", "{net}.yaml")
ENERGIES_J = {"cnn/1": 110 * RUN_S, "cnn/2": 120 * RUN_S, "vit/1": 210 * RUN_S}


def study():
    """A tree that the rule cannot guess. Each configuration has a 1, as the first fold has."""
    files = {"notes/old.log": train_log(), "cnn.yaml": "depth: 1\n", "vit.yaml": "depth: 1\n"}
    for name, energy_j in ENERGIES_J.items():
        net, fold = name.split("/")
        files[f"curves/{net}.{fold}.txt"] = train_log(auc=energy_j / 1e5)
        files[f"meter/{fold}/{net}.csv"] = gpu_log(lambda _at, j=energy_j: j / RUN_S, RUN_S)
    return files


def watch(library, folder, **answers):
    watcher = Watcher(library, [folder], answers=Answers(**answers))
    for _ in range(3):
        watcher.poll()
    watcher.stop()


@pytest.mark.parametrize("stated_in", ["option", "wattline.yaml"])
@pytest.mark.parametrize("way", ["command", "watch", "drop", "path"])
def test_every_way_in_follows_a_layout(tmp_path, way, stated_in):
    folder, library = write(tmp_path / "sweep", study()), Library(tmp_path / "data")
    layout = LAYOUT if stated_in == "option" else None
    write(folder, {"wattline.yaml": f"project: Nets\nlayout: {[] if layout else list(LAYOUT)}\n"})
    if way == "command":
        found = summarize_folder(folder, Answers(layout))
        runs = {it.name: it.summary for it in found}
    else:
        if way == "watch":
            watch(library, folder, layout=layout)
        elif way == "drop":
            uploaded(library, files_under([folder]), layout=layout)
        else:
            store_laid_out(library.runs, [folder], Answers(layout))
        runs = stored_summaries(library)
        assert {library.runs.get(it).project for it in listed(library).values()} == {"Nets"}
    assert {name: run.energy_j for name, run in runs.items()} == ENERGIES_J
    assert runs["cnn/1"].config == {"depth": 1, "net": "cnn", "fold": 1}


def test_a_layout_given_later_regroups_a_watched_folder_and_keeps_what_fits(tmp_path):
    files = {"a/x.log": train_log(), "b/rank0.log": train_log(), "b/rank1.log": train_log(auc=0.5)}
    folder, library = write(tmp_path / "sweep", files), Library(tmp_path / "data")
    watch(library, folder)
    before = listed(library)
    watch(library, folder, layout=("{net}/x.log", "{net}/rank{seed}.log"))
    assert set(after := listed(library)) == {"a", "b/0", "b/1"}
    assert after["a"] == before["a"]
    watch(library, folder)
    assert set(listed(library)) == {"a", "b"}


def test_a_subfolders_layout_covers_only_that_folder(tmp_path):
    files = {f"old/{name}": text for name, text in study().items()} | {"new/a.log": train_log()}
    write(tmp_path, files | {"old/wattline.yaml": f"layout: '{LAYOUT[0]}'\n"})
    assert set(wattline.read_runs(tmp_path).name) == {"new", *(f"old/{it}" for it in ENERGIES_J)}


def test_a_log_with_fewer_settings_serves_the_runs_that_have_them(tmp_path):
    write(tmp_path / "cnn", host_sweep())
    table = wattline.read_runs(tmp_path, layout=["{net}/lr={lr}/", "{net}/gpu.csv"])
    assert table.energy_j.tolist() == pytest.approx([n * RUN_S for n in (200, 300, 400)], rel=0.02)


def test_runs_with_no_energy_for_want_of_an_interval_say_so(tmp_path):
    write(tmp_path, {f"a_smi_{n}.txt": "100.0 W\n" * 9 for n in (1, 2)})
    assert "--set interval_s=1" in command("runs", tmp_path).stdout
    assert "--set interval_s=1" in command("runs", tmp_path, "--csv").stderr
    for form in ("--markdown", "--csv"):
        assert "interval" not in command("runs", tmp_path, form, "--set", "interval_s=1").output


def test_served_paths_open_as_a_project_and_are_updated_at_the_next_start(tmp_path):
    folder = write(tmp_path / "nets", study())
    settings = Settings(data_dir=tmp_path / "data", answers=Answers(LAYOUT, tags=("paper",)))
    for more in ({}, {"curves/vit.2.txt": train_log()}):
        site = Site(settings)
        assert site.store_command_line_files([write(folder, more)]) == "?project=nets"
    runs = site.library.runs
    assert [runs.get(run_id).tags for run_id in runs.ids()] == [["paper"]] * 4
    assert {path.stat().st_nlink for path in folder.rglob("*.*")} == {1}


def test_the_command_counts_the_files_left_out_and_says_why_on_request(tmp_path):
    folder = write(tmp_path, study())
    options = [word for template in LAYOUT for word in ("--layout", template)]
    assert command("runs", folder, *options).stderr.startswith("Left out: 1 file. --files")
    text = command("runs", folder, *options, "--files").stdout
    assert "cnn/2  (net=cnn, fold=2)\n  curves/cnn.2.txt\n  meter/2/cnn.csv\n  cnn.yaml\n" in text
    answer = json.loads(command("runs", folder, *options, "--files", "--json").stdout)
    assert answer["left_out"] == {"notes/old.log": "it matches no template of the layout"}
    assert command("runs", folder / "curves").stderr == ""
    assert "no log matches the layout" in command("runs", folder, "--layout", "{a}.out").stderr


@pytest.mark.parametrize(
    ("template", "name", "settings"),
    [
        ("{net}_{seed}.log", "mask_rcnn_10.log", {"net": "mask_rcnn", "seed": "10"}),
        ("{net}.log", "a/b.log", None),
        ("*/lr{lr}/*", "a/b/lr0.1/c/d.txt", {"lr": "0.1"}),
        ("./{net}/{seed}", "cnn/3/logs/x.txt", {"net": "cnn", "seed": "3"}),
        ("{net}/", "notes.txt", None),
        ("**/{net}.log", "a.log", {"net": "a"}),
        ("{run}/{run}.log", "a/b.log", None),
        ("{net}\\[1]+{a.b}.csv", "x/[1]+y.csv", {"net": "x", "a.b": "y"}),
    ],
)
def test_templates(template, name, settings):
    assert settings_of(name, parse_layout(template)) == settings


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{a}{b}.log", "between its keys"),
        ("{a.log", "no partner"),
        ("{}.log", "needs a name"),
        ("/data/{a}.log", "inside the folder"),
        ("*_" * 11, "more than 10"),
    ],
)
def test_a_bad_template_names_its_fault(template, cause):
    with pytest.raises(LoadError, match=cause):
        parse_layout([template])
