import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.serving import ROOT, wait_for
from tests.store.logs import power_csv, stored
from wattline.store.documents import LEFTOVER_S, UNDO_S, scratch_folder
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.runs.run_store import name_for
from wattline.store.runs.stored_run import PinnedNote

EDITOR = """
import itertools, sys
from pathlib import Path
from wattline.data_loaders.limits import Limits
from wattline.store.documents import scratch_folder
from wattline.store.runs.stored_run import PinnedNote
from wattline.store.runs.run_store import RunStore

runs = RunStore(Path(sys.argv[1]), Limits())
for number in itertools.count():
    with runs.edit(sys.argv[2]) as run:
        run.notes.append(PinnedNote(f"other {number}", 0))
    print(f"other {number}", flush=True)
"""


@pytest.fixture
def run_id(library, tmp_path):
    return stored(library, tmp_path, {"a.csv": power_csv(), "b.csv": power_csv()})


def test_people_editing_at_once_lose_nothing_even_if_one_is_killed(library, run_id):
    runs, own = library.runs, [f"own {number}" for number in range(12)]

    def pin(text):
        with runs.edit(run_id) as run:
            run.notes.append(PinnedNote(text, 0))

    command = [sys.executable, "-c", EDITOR, runs.folder, run_id]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as other:
        try:
            wait_for(lambda: len(runs.get(run_id).notes) > 1)
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(pin, own))
        finally:
            other.kill()
        acknowledged = other.stdout.read().splitlines()
    pin("after")
    assert acknowledged
    assert {note.text for note in runs.get(run_id).notes} >= {*own, *acknowledged, "after"}


def test_a_refused_edit_changes_nothing(library, run_id):
    before = library.runs.get(run_id)
    with pytest.raises(StoreError, match="cannot be empty"), library.runs.edit(run_id) as run:
        run.one_run, run.name = True, "  "
    assert library.runs.get(run_id) == before


def test_what_is_deleted_is_purged_only_after_a_week(library, run_id):
    runs, long_ago = library.runs, time.time() - UNDO_S - 1
    with runs.edit(run_id) as run:
        run.file("a.csv").removed_at, run.file("b.csv").removed_at = long_ago, time.time()
        run.deleted_at = time.time()
    runs.tidy()
    assert [path.name for path in runs.folder.glob("*/files/*")] == ["b.csv"]
    with runs.edit(run_id, deleted_too=True) as run:
        run.deleted_at = long_ago
    runs.tidy()
    assert list(runs.folder.iterdir()) == []


def test_tidying_spares_work_under_way_and_removes_a_dead_process_s(library):
    runs = library.runs
    (dead := runs.folder / ".tmp-dead" / "work").mkdir(parents=True)
    for path in (dead, dead.parent):
        os.utime(path, (0, time.time() - LEFTOVER_S - 1))
    with scratch_folder(runs.folder) as scratch:
        runs.tidy()
        assert scratch.exists() and not dead.parent.exists()


def test_a_file_taken_off_the_list_is_deleted_by_tidying(library, run_id):
    with library.runs.edit(run_id) as run:
        del run.files[0]
    library.runs.tidy()
    assert [path.name for path in library.runs.folder.glob("*/files/*")] == ["b.csv"]


def test_a_file_put_in_a_run_s_folder_by_hand_is_never_lost(library, run_id, tmp_path):
    runs, names = library.runs, ["notes.md", "c.csv", "d.log", ".tmp-mine"]
    files = runs.folder / run_id / "files"
    for name in names:
        (files / name).write_text(name)
        os.utime(files / name, (0, 0))
    runs.tidy()
    (tmp_path / "upload").write_text("uploaded")
    runs.add_files(run_id, {"c.csv": tmp_path / "upload"})
    runs.append(run_id, "d.log", 0, b"streamed")
    assert {path.read_text() for path in files.iterdir()} >= {*names, "uploaded", "streamed"}


@pytest.mark.parametrize("run_id", ["..", "../runs", "", "0" * 12, "0" * 12 + "\n"])
def test_an_id_is_never_a_path(library, run_id):
    with pytest.raises(NotFoundError), library.runs.edit(run_id):
        pass
    assert library.runs.ids() == []


@pytest.mark.parametrize(
    ("paths", "name"),
    [
        (["x/a.csv", "x/b.log"], "x"),
        (["x/a.csv.gz", "b.log"], "a"),
        ([" .log"], "Run"),
        ([], "Run"),
    ],
)
def test_a_run_is_named_after_its_files(paths, name):
    assert name_for(paths) == name
