import gzip
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import Flask
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.serving import wait_for
from tests.store.logs import power_csv, stored, train_log
from wattline.columns import column
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.reader import Reader
from wattline.reports.report import build_report
from wattline.store.errors import NotFoundError
from wattline.store.library import Library

FILES = {"power.csv": power_csv(3_002), "train.log": train_log(3_000)}


def report(library, run_id):
    return build_report(library.open(run_id).timeline)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def columns_in_files(monkeypatch):
    monkeypatch.setattr(column, "SPILL_BYTES", 4_096)


@pytest.fixture
def fed(monkeypatch):
    """The size of each chunk that has been parsed."""
    sizes, feed = [], Reader.feed
    monkeypatch.setattr(Reader, "feed", lambda self, c: sizes.append(len(c)) or feed(self, c))
    return sizes


def test_only_new_bytes_are_parsed_also_after_a_restart(library, fed):
    run_id, content = library.runs.create("Growing", {}).id, FILES["power.csv"]
    for start, end in ((0, 100_000), (100_000, 100_033), (100_033, len(content))):
        library.runs.append(run_id, "power.csv", start, content[start:end])
        library = Library(library.data_dir)
        report(library, run_id)
    library.runs.set_growing(run_id, False)
    assert report(library, run_id)["gpu"]["energy_j"] == 300_200
    assert report(Library(library.data_dir), run_id)["gpu"]["energy_j"] == 300_200
    assert fed == [100_000, 33, len(content) - 100_033]


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(list(FILES)), st.integers(1, 90_000)), max_size=8))
def test_a_run_that_grew_equals_one_read_whole(tmp_path, pieces):
    # Two libraries take turns, as two server processes would.
    libraries = [Library(tmp_path / "data") for _ in range(2)]
    runs, sent = libraries[0].runs, dict.fromkeys(FILES, 0)
    run_id = runs.create("Growing", {}).id
    steps = [*((path, 0) for path in FILES), *pieces, *((path, 10**9) for path in FILES)]
    for turn, (path, size) in enumerate(steps):
        piece = FILES[path][sent[path] : sent[path] + size]
        sent[path] = runs.append(run_id, path, sent[path], piece, durable=False)
        report(libraries[turn % 2], run_id)
    runs.set_growing(run_id, False)
    whole = report(libraries[0], stored(libraries[0], tmp_path, FILES))
    assert [report(library, run_id) for library in libraries] == [whole, whole]


def test_a_gzip_file_is_read_once_it_is_whole(library):
    run_id, content = library.runs.create("Growing", {}).id, gzip.compress(power_csv())
    library.runs.append(run_id, "power.csv.gz", 0, content[:40])
    assert report(library, run_id)["gpu"] is None
    library.runs.append(run_id, "power.csv.gz", 40, content[40:])
    assert report(library, run_id)["gpu"]["energy_j"] == 1000


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "overwritten": lambda path: path.write_bytes(b"\x55" * path.stat().st_size),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.column", "state"])
def test_a_damaged_cache_is_rebuilt(library, tmp_path, damage, pattern):
    run_id = stored(library, tmp_path, FILES)
    expected = report(library, run_id)
    paths = list(library.data_dir.glob(f"cache/tables/*/{pattern}"))
    assert paths
    for path in paths:
        DAMAGE[damage](path)
    assert report(Library(library.data_dir), run_id) == expected


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_view_is_computed_again_and_kept(library, damage):
    library.view_cache.stored(("view",), lambda: [1] * 100)
    for path in library.data_dir.glob("cache/views/*"):
        DAMAGE[damage](path)
    assert library.view_cache.stored(("view",), lambda: "second") == "second"
    assert library.view_cache.stored(("view",), lambda: "third") == "second"


def test_the_cache_can_be_deleted_while_in_use(library, tmp_path):
    first, second = (stored(library, tmp_path, FILES) for _ in range(2))
    expected = report(library, first)
    shutil.rmtree(library.data_dir / "cache")
    assert report(library, first) == report(library, second) == expected
    library.view_cache.set(("view",), 1)
    assert library.view_cache.get(("view",)) == 1


def test_the_cache_stays_within_its_bound(tmp_path):
    library, cache = Library(tmp_path / "data", cache_bytes=1_000_000), tmp_path / "data" / "cache"
    library.view_cache.init_app(Flask(__name__))
    library.view_cache.set(("summary",), "small")
    ids = [stored(library, tmp_path, FILES) for _ in range(5)]
    for run_id in ids:
        expected = report(library, run_id)
        library.view_cache.set((run_id,), bytes(15_000))
    assert size_of(cache) > 1_000_000
    library.trim()
    assert 0 < size_of(cache) <= 1_000_000 and size_of(cache / "views") <= 20_000
    assert len(list(cache.glob("tables/*.lock"))) == len(list(cache.glob("tables/*/")))
    assert library.view_cache.get(("summary",)) == "small"
    assert report(library, ids[0]) == report(Library(library.data_dir), ids[0]) == expected


def test_viewers_who_ask_at_once_share_the_work(library, tmp_path, fed):
    run_id, computed = stored(library, tmp_path, FILES), []

    def view(_):
        revision = library.open(run_id).revision
        return library.view_cache.shared((revision,), lambda: computed.append(1) or "view")

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(view, range(6))) == {"view"}
    assert (len(fed), len(computed)) == (len(FILES), 1)


def test_a_choice_has_the_file_read_again(library, tmp_path):
    run_id = stored(library, tmp_path, {"power.csv": power_csv()})
    assert report(library, run_id)["gpu"]["energy_j"] == 1000
    with library.runs.edit(run_id) as run:
        run.files[0].choices = Choices(power_unit="mW")
    assert report(library, run_id)["gpu"]["energy_j"] == pytest.approx(1)


def test_a_lost_file_hides_no_other(library, tmp_path):
    run_id = stored(library, tmp_path, FILES)
    library.runs.path(run_id, library.runs.get(run_id).file("train.log")).unlink()
    assert report(library, run_id)["gpu"]["energy_j"] == 300_200
    assert library.progress(run_id).problems[0].startswith("train.log: The file cannot be opened")


def test_deleting_a_run_stops_its_parsing(library, tmp_path, monkeypatch):
    monkeypatch.setattr("wattline.data_loaders.reader.CHUNK_BYTES", 70_000)
    power = power_csv(12_002)
    assert len(power) > 12 * 70_000
    run_id, feed = stored(library, tmp_path, {"power.csv": power}), Reader.feed
    chunks, waiting, deleted = [], threading.Event(), threading.Event()

    def slow_feed(reader, chunk):
        chunks.append(chunk)
        if len(chunks) == 2:
            waiting.set()
            deleted.wait(30)
        return feed(reader, chunk)

    monkeypatch.setattr(Reader, "feed", slow_feed)
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(library.open, run_id)
        waiting.wait(30)
        wait_for(lambda: library.progress(run_id, wait_s=0).fraction)
        progress = library.progress(run_id, wait_s=0)
        library.runs.set_deleted(run_id, True)
        deleted.set()
        assert isinstance(opening.exception(), NotFoundError)
    assert not progress.done and progress.fraction == pytest.approx(70_000 / len(power), abs=0.01)
    assert len(chunks) <= 6  # four are parsed ahead
