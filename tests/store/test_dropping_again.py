"""A dropped folder's project, and what a second drop does to its runs."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from tests.server.faults import Fault
from tests.server.test_faults import until_killed
from tests.store.sweeps import RUN_S, gpu_log, host_sweep, hydra_sweep, train_log, write
from tests.store.test_folders_of_runs import listed, stored_summaries, uploaded
from tests.store.test_layouts import ENERGIES_J, LAYOUT, study, watch
from wattline.recorder.files import files_under
from wattline.store.library import Library
from wattline.store.options.given import Answers
from wattline.store.paths.one_run import store_paths
from wattline.store.runs.merging import merged_run
from wattline.store.runs.stored_run import DEFAULT_PROJECT, PinnedNote


def drop(library, files, top="sweep", **answers):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, top), files)
        return uploaded(library, files_under([Path(folder)]), **answers)


def projects(library):
    runs = (library.runs.get(it, deleted_too=True) for it in library.runs.ids())
    return sorted(run.project for run in runs if not (run.deleted_at or run.unlisted))


def logs(*aucs):
    return {f"{n}/train.log": train_log(auc=auc) for n, auc in enumerate(aucs)}


def test_a_second_drop_updates_and_adds_and_keeps_what_the_user_said(library):
    files = hydra_sweep()
    first = {name: text for name, text in files.items() if not name.startswith("3/")}
    first["0/my_app.log"] = "".join(files["0/my_app.log"].splitlines(keepends=True)[:9])
    del first["1/power.csv"]
    drop(library, first)
    before = listed(library)
    assert stored_summaries(library)["0"].score.best < 0.7
    for run_id in before.values():
        with library.runs.edit(run_id) as run:
            run.project = "Renamed"
    with library.runs.edit(before["0"]) as run:
        run.name, run.tags, run.notes = "Mine", ["good"], [PinnedNote("Look", 5)]
    library.runs.set_deleted(before["2"], True)
    preview = drop(library, files)
    assert [run["stored"] for run in preview["runs"]] == [True, True, True, False]
    assert projects(library) == ["Renamed"] * 3
    runs, mine = stored_summaries(library), library.runs.get(before["0"])
    assert (runs["Mine"].score.best, runs["1"].energy_j) == (0.7, 110 * RUN_S)
    assert (mine.origin, mine.tags, mine.notes[0].text) == ("0", ["good"], "Look")
    stored = library.runs.get(before["1"])
    drop(library, files)
    assert library.runs.get(before["1"]) == stored


def test_another_folder_of_that_name_is_asked_about_and_overwrites_nothing(library):
    assert drop(library, logs(0.1, 0.2))["same_name"] is None
    assert drop(library, logs(0.3, 0.4))["same_name"] == "sweep"
    assert drop(library, logs(0.3, 0.4, 0.5))["same_name"] is None
    assert projects(library) == ["sweep"] * 2 + ["sweep (2)"] * 3
    drop(library, logs(0.6, 0.7), project="sweep")
    drop(library, logs(0.6, 0.7))
    assert projects(library) == ["sweep"] * 4 + ["sweep (2)"] * 3


def test_a_folder_whose_runs_were_all_deleted_comes_back(library, tmp_path):
    files = files_under([write(tmp_path / "x" / "sweep", logs(0.1, 0.2)).parent])
    library.runs.create(None, files)
    drop(library, logs(0.1, 0.2))
    for name in "01":
        library.runs.set_deleted(listed(library)[name], True)
    drop(library, logs(0.1, 0.2))
    assert projects(library) == [DEFAULT_PROJECT, "sweep", "sweep"]


def test_an_overwritten_log_is_replaced_and_the_old_one_kept(library):
    drop(library, logs(0.1, 0.2))
    drop(library, logs(0.1, 0.9))
    assert {name: it.score.best for name, it in stored_summaries(library).items()} == {
        "0": 0.1,
        "1": 0.9,
    }
    run = library.runs.get(listed(library)["1"])
    assert library.runs.path(run.id, *run.attachments).read_text() == train_log(auc=0.2)


def test_a_history_that_is_written_anew_is_recognised(library):
    def state(steps, scale):
        history = [{"loss": scale / step, "step": step} for step in range(1, steps)]
        return json.dumps({"global_step": steps, "log_history": history, "max": 99}, indent=2)

    for steps in (20, 90):
        drop(library, {f"{n}/trainer_state.json": state(steps, n) for n in (1, 2)})
    assert [it.last_step for it in stored_summaries(library).values()] == [89, 89]
    assert projects(library) == ["sweep"] * 2


def test_a_merged_run_grows_with_its_parts(library):
    files = logs(0.1, 0.2)
    drop(library, files | {"1/train.log": files["1/train.log"][:500]})
    parts = [library.runs.get(listed(library)[name]) for name in "01"]
    with library.runs.edit(merged_run(library.runs, parts).id) as whole:
        whole.unlisted, whole.merged_from = False, [part.id for part in parts]
    for part in parts:
        with library.runs.edit(part.id) as run:
            run.merged = True
    drop(library, files)
    assert list(listed(library).values()) == [whole.id]
    assert library.runs.path(whole.id, whole.files[1]).read_text() == files["1/train.log"]


def test_a_hosts_log_that_has_grown_is_still_stored_once(library):
    files = host_sweep()
    first = {name: text for name, text in files.items() if "0.2" not in name}
    short = "".join(files["gpu.csv"].splitlines(keepends=True)[:1600])
    drop(library, first | {"gpu.csv": short})
    drop(library, first)
    drop(library, files)
    assert stored_summaries(library)["lr=0.3"].energy_j == pytest.approx(400 * RUN_S, rel=0.02)
    assert len({it.stat().st_ino for it in library.runs.folder.glob("*/files/gpu.csv")}) == 1


def test_a_run_that_gains_its_own_readings_gives_up_the_hosts(library):
    drop(library, host_sweep())
    drop(library, host_sweep() | {"lr=0.1/smi.csv": gpu_log(lambda _at: 70, 900, 600)})
    assert stored_summaries(library)["lr=0.1"].energy_j == 70 * RUN_S


def test_a_layout_replaces_the_guess_and_is_kept(library):
    files = study()
    drop(library, {name: text for name, text in files.items() if "vit" not in name})
    assert drop(library, {n: t for n, t in files.items() if "vit" not in n}, layout=LAYOUT)
    assert drop(library, files)["layout"] == LAYOUT
    assert {name: it.energy_j for name, it in stored_summaries(library).items()} == ENERGIES_J
    assert projects(library) == ["sweep"] * 3


def test_the_interval_is_asked_for_and_kept(library):
    files = {
        f"{net}_smi_{n}.txt": f"{n}0{len(net)}.0 W\n" * 11 for net in ("a", "bb") for n in "12"
    }
    assert drop(library, dict([*files.items()][:2]), interval_s=2)["untimed"] == 2
    drop(library, files)
    assert all(it.energy_j > 2_000 for it in stored_summaries(library).values())


def test_a_folder_of_one_run_is_loose_until_it_has_more(library, tmp_path):
    files = {"train.log": train_log(), "gpu.csv": gpu_log(lambda _at: 100, RUN_S)}
    assert drop(library, files, "alone")["answer"] == "one"
    assert drop(library, files, "alone")["runs"][0]["stored"]
    assert projects(library) == [DEFAULT_PROJECT]
    whole = write(tmp_path, {"sweep/a/train.log": train_log()}) / "sweep/a/train.log"
    library.runs.create(None, {"sweep/a/train.log": whole})
    drop(library, {"a/train.log": train_log(), "b/train.log": train_log(auc=0.5)})
    assert projects(library) == [DEFAULT_PROJECT, "sweep", "sweep"]


@pytest.mark.parametrize("way", ["drop", "watch"])
def test_the_project_is_the_option_the_files_the_trackers_or_the_folders(library, tmp_path, way):
    run = f"mlruns/1/{'a' * 32}"
    files = {
        "mlruns/1/meta.yaml": "name: ranker\n",
        f"{run}/meta.yaml": "run_name: a\nstatus: 3\n",
        f"{run}/metrics/loss": "1767600000000 0.5 0\n1767600001000 0.4 1\n",
        "vision/wattline.yaml": "project: Images\n",
        "vision/a/train.log": train_log(),
        "b/train.log": train_log(),
    }
    for top, project in (("sweep", ""), ("other", "Given")):
        if way == "drop":
            drop(library, files, top, project=project)
        else:
            watch(library, write(tmp_path / top, files), project=project)
    assert projects(library) == ["Given"] * 3 + ["Images", "ranker", "sweep"]


def test_a_watched_folders_new_runs_follow_a_renamed_project(library, tmp_path):
    watch(library, folder := write(tmp_path / "sweep", logs(0.1, 0.2)))
    for run_id in library.runs.ids():
        with library.runs.edit(run_id) as run:
            run.project = "Renamed"
    watch(library, write(folder, {"2/train.log": train_log()}))
    assert projects(library) == ["Renamed"] * 3


def test_a_served_log_takes_the_project_beside_it_and_is_not_live(library, tmp_path):
    write(tmp_path, {"a/train.log": train_log(), "a/wattline.yaml": "project: Images\n"})
    run = store_paths(library.runs, [tmp_path / "a/train.log"], Answers())
    assert (run.project, run.growing) == ("Images", False)


def test_a_served_log_that_has_grown_opens_the_same_run(library, tmp_path):
    def served(files):
        run = store_paths(library.runs, [write(tmp_path / "a", files)], Answers())
        return run.id, {it.path: library.runs.path(run.id, it).read_text() for it in run.files}

    first, _ = served({"train.log": train_log()[:500]})
    grown = {"train.log": train_log(), "gpu.csv": gpu_log(lambda _at: 100, RUN_S)}
    assert served(grown) == served({}) == (first, grown)
    rerun, _ = served({"train.log": train_log(3600)[:500]})
    assert served({"train.log": train_log(3600)})[0] == rerun != first
    assert len(library.runs.ids()) == 2


def test_two_servers_that_get_one_folder_at_once_store_it_once(library):
    servers = [Library(library.data_dir) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(drop, servers, [logs(0.1, 0.2, 0.3)] * 2))
    assert projects(library) == ["sweep"] * 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_drop_that_is_killed_midway_is_completed_by_the_next(tmp_path):
    first, second = logs(0.1, 0.2), logs(0.1, 0.2, 0.3)
    first["1/train.log"] = first["1/train.log"][:500]
    for nth in count(5, 11):
        drop(library := Library(tmp_path / str(nth)), first)
        killed = until_killed(Fault("killed", nth), partial(drop, library, second))
        drop(library, second)
        assert projects(library) == ["sweep"] * 3
        kept = {n: library.runs.folder / it / "files" for n, it in listed(library).items()}
        assert {
            f"{n}/train.log": (it / "train.log").read_text() for n, it in kept.items()
        } == second
        if not killed:
            break


def test_a_dropped_folder_that_is_then_watched_goes_on_in_the_same_runs(library, tmp_path):
    files = host_sweep() | {"lr=0.1/config.yaml": "depth: 3\n"}
    first = {name: text for name, text in files.items() if "0.3" not in name}
    drop(library, first | {name: files[name][:900] for name in ("lr=0.2/train.log", "gpu.csv")})
    before = listed(library)
    for _ in range(2):
        watch(library, write(tmp_path / "sweep", files))
    assert before.items() < listed(library).items()
    expected_j = {f"lr=0.{n + 1}": (200 + 100 * n) * RUN_S for n in range(3)}
    energies_j = {name: it.energy_j for name, it in stored_summaries(library).items()}
    assert energies_j == pytest.approx(expected_j, rel=0.02)
    assert [len(library.runs.get(it).files) for _, it in sorted(before.items())] == [3, 2]


def test_a_watched_folder_that_is_dropped_doubles_nothing(library, tmp_path):
    watch(library, write(tmp_path / "sweep", logs(0.1, 0.2)), project="Given")
    drop(library, logs(0.1, 0.2, 0.3))
    assert projects(library) == ["Given"] * 3


def test_a_watched_run_that_gains_its_own_readings_gives_up_the_hosts(library, tmp_path):
    watch(library, folder := write(tmp_path / "sweep", host_sweep()))
    watch(library, write(folder, {"lr=0.1/smi.csv": gpu_log(lambda _at: 70, 900, 600)}))
    runs = stored_summaries(library)
    assert runs["lr=0.1"].energy_j == 70 * RUN_S
    assert runs["lr=0.2"].energy_j == pytest.approx(300 * RUN_S, rel=0.02)


def test_watched_folders_that_share_a_name_get_a_project_each(library, tmp_path):
    for aucs in ((0.1,), (0.1, 0.2)):
        for team in ("vision", "ads"):
            watch(library, write(tmp_path / team / "runs", logs(*aucs)))
    assert projects(library) == ["ads/runs"] * 2 + ["runs"] * 2
