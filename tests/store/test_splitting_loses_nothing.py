"""Splitting, backing up and restoring neither lose a run or a file, nor double one."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import Flask

from tests.server.clients import bare_app, begin, ok, send
from tests.server.faults import Fault
from tests.server.test_faults import until_killed
from tests.serving import ROOT, wait_for
from tests.store.logs import power_csv, stored
from tests.store.sweeps import RUN_S, host_sweep, hydra_sweep, train_log, write
from wattline.live.watched.watcher import Watcher
from wattline.reports.summary import Summary
from wattline.store.catalog import Catalog
from wattline.store.documents import UNDO_S
from wattline.store.incoming.splitting import split_run
from wattline.store.library import Library
from wattline.store.options.given import Answers
from wattline.store.paths.one_run import store_paths

forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
PARTS = [f"sweep/lr={n}" for n in range(3)]


def present(runs):
    """The files of each run that is not deleted, as (name, paths) in the order of names."""
    kept = (runs.get(run_id, deleted_too=True) for run_id in runs.ids())
    return sorted(
        (run.name, sorted(file.path for file in run.files))
        for run in kept
        if not (run.deleted_at or run.unlisted)
    )


def names(runs):
    return [name for name, _ in present(runs)]


@pytest.fixture
def whole(library, tmp_path):
    logs = {f"lr={n}/train.log": train_log() for n in range(3)}
    return store_paths(library.runs, [write(tmp_path / "sweep", logs)], Answers()).id


@forks
@pytest.mark.parametrize("then", ["retry", "restart"])
def test_a_split_that_is_killed_leaves_the_run_or_its_parts(library, whole, then):
    runs = library.runs
    for nth in itertools.count(step=17):
        killed = until_killed(Fault("killed", nth), lambda: split_run(runs, whole))
        if then == "retry":
            split_run(runs, whole)
        else:
            runs.tidy()
        assert names(runs) == PARTS or (then, names(runs)) == ("restart", ["sweep"]), nth
        runs.set_deleted(whole, False)
        assert names(runs) == ["sweep"]
        if not killed:
            break
    assert nth > 50


@forks
def test_an_undo_that_is_killed_leaves_the_run_or_its_parts(library, whole):
    runs = library.runs
    for nth in itertools.count(step=5):
        split_run(runs, whole)
        killed = until_killed(Fault("killed", nth), lambda: runs.set_deleted(whole, False))
        runs.tidy()
        assert names(runs) in (PARTS, ["sweep"]), nth
        if not killed:
            break
    assert nth > 10


def test_two_servers_that_split_at_once_make_each_run_once(library, whole):
    with ThreadPoolExecutor(2) as pool:
        servers = [Library(library.data_dir).runs for _ in range(2)]
        first, second = pool.map(split_run, servers, [whole, whole])
    assert first == second
    assert names(library.runs) == PARTS
    assert len(library.runs.ids()) == 4


def test_files_that_no_run_reads_are_named_and_kept_and_change_no_figure(tmp_path):
    extras = {
        "cut.zip": b"PK\x03\x04 and no more",
        "empty.txt": b"",
        "results.csv": b"step,val_auc\n1,0.99\n2,0.98\n",
        "2/loss.png": b"\x89PNG\r\n",
    }
    app, site = bare_app(tmp_path)
    base = begin(client := app.test_client(), may_split=True)
    for name, content in ({k: v.encode() for k, v in hydra_sweep().items()} | extras).items():
        send(client, base, name, content)
    assert set(ok(client.get(f"{base}/runs"))["unread"]) >= set(extras)
    ids = [run["id"] for run in ok(client.post(f"{base}/runs"))["runs"]]
    for name, content in extras.items():
        home = ids[2 if name.startswith("2/") else 0]
        assert client.get(f"/api/runs/{home}/files/other files/{name}").data == content
    first = Summary(site.library.open(ids[0]).timeline)
    assert (len(ids), first.energy_j, first.unread_files) == (4, 100 * RUN_S, 0)
    assert {source.name for source in site.library.open(ids[0]).timeline.sources} == {
        *(".hydra/config.yaml", "my_app.log", "power.csv")
    }


def listed_energy_j(catalog):
    return wait_for(lambda: catalog.listing(5)[0].summary).energy_j


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("so_far", ["nothing", "a part", "other bytes"])
def test_a_run_that_is_seen_while_it_is_copied_back_ends_up_right(tmp_path, so_far, restart):
    library, content = Library(tmp_path / "data"), power_csv(80)
    run_id = stored(library, tmp_path, {"power.csv": content})
    path = library.runs.folder / run_id / "files" / "power.csv"
    backup = path.rename(tmp_path / "backup.csv")
    if so_far != "nothing":
        path.write_bytes(content[:900] if so_far == "a part" else power_csv(80, 200))
        shutil.copystat(backup, path)
    library.view_cache.init_app(Flask(__name__))
    assert listed_energy_j(catalog := Catalog(library)) != 8000
    shutil.copy2(backup, path)
    if restart:
        catalog = Catalog(library := Library(library.data_dir))
        library.view_cache.init_app(Flask(__name__))
    assert listed_energy_j(catalog) == 8000
    assert Summary(library.open(run_id).timeline).energy_j == 8000


def test_tidying_leaves_the_file_that_rsync_is_writing(library, tmp_path):
    files = library.runs.folder / stored(library, tmp_path, {"a.csv": b""}) / "files"
    write(files, {".a.csv.Xy12ab": "half", "unlisted.csv": ""})
    library.runs.tidy()
    assert sorted(path.name for path in files.iterdir()) == [
        ".a.csv.Xy12ab",
        "a.csv",
        "unlisted.csv",
    ]


def watch(data_dir, folder):
    library = Library(data_dir)
    (watcher := Watcher(library, [folder])).poll()
    watcher.poll()
    watcher.stop()
    return library


def test_a_finished_run_is_not_read_again_whenever_the_hosts_log_grows(tmp_path):
    library = watch(tmp_path / "data", folder := write(tmp_path / "sweep", host_sweep()))
    ids = [row.id for row in Catalog(library).listing(0)]
    for run_id in ids:
        library.runs.set_growing(run_id, False)
    before = [library.revision(library.runs.get(run_id)) for run_id in ids]
    with library.runs.path(ids[0], library.runs.get(ids[0]).file("gpu.csv")).open("a") as log:
        log.write((folder / "gpu.csv").read_text().splitlines(keepends=True)[-1])
    assert [library.revision(library.runs.get(run_id)) for run_id in ids] == before


def test_the_manuals_backup_keeps_a_shared_log_as_one_file(tmp_path, program):
    watch(tmp_path / "data", write(tmp_path / "sweep", host_sweep()))
    recipe = re.search(r"^rsync (.*) \S+ \S+$", (ROOT / "docs/deployment.md").read_text(), re.M)
    copy = [program("rsync"), *shlex.split(recipe[1]), f"{tmp_path}/data/", tmp_path / "backup"]
    subprocess.run(copy, check=True)
    inodes = [path.stat().st_ino for path in tmp_path.glob("backup/runs/*/files/gpu.csv")]
    assert len(inodes) >= 3 and len(set(inodes)) == 1


@pytest.mark.parametrize("run_json_is_late", [False, True])
def test_what_began_during_a_backup_is_watched_after_a_restore(tmp_path, run_json_is_late):
    data, backup, folder = tmp_path / "data", tmp_path / "backup", tmp_path / "logs"
    watch(data, write(folder, {"lr=1/train.log": train_log()}))
    shutil.copytree(data / "runs", backup / "runs")
    later = {"lr=1/gpu.csv": power_csv(), "lr=1/config.yaml": "seed: 1\n"}
    live = watch(data, write(folder, later | {"lr=2/train.log": train_log()}))
    for path in backup.glob("runs/*/run.json") if run_json_is_late else ():
        shutil.copy(data / path.relative_to(backup), path)  # rsync lists names before it reads
    shutil.copytree(data / "state", backup / "state")
    restored = watch(backup, folder)
    assert present(restored.runs) == present(live.runs)
    assert len(names(live.runs)) == 2
    for path in data.glob("runs/*/files/*"):
        assert (backup / path.relative_to(data)).read_bytes() == path.read_bytes()


def test_what_was_deleted_long_ago_does_not_come_back(tmp_path):
    logs = {f"lr={n}/train.log": train_log() for n in (1, 2)} | {"lr=1/gpu.csv": power_csv()}
    runs = watch(tmp_path / "data", write(tmp_path / "logs", logs)).runs
    for run_id in runs.ids():
        with runs.edit(run_id) as run:
            if run.name == "lr=1":
                run.file("gpu.csv").removed_at = time.time() - UNDO_S - 1
            else:
                run.deleted_at = time.time() - UNDO_S - 1
    runs.tidy()
    for path in tmp_path.glob("logs/*/*"):
        os.utime(path)
    assert present(watch(tmp_path / "data", tmp_path / "logs").runs) == [("lr=1", ["train.log"])]
    assert len(runs.ids()) == 1
