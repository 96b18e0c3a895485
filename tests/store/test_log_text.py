"""The Log tab's text must be numbered as the loader numbers it."""

import gzip

import pytest

from wattline.data_loaders.errors import LoadError
from wattline.store import log_text
from wattline.store.library import Library

STEPS = 6_000
TEXT = "".join(f"step {n} loss {n}.5\nnaïve remark\n" for n in range(1, STEPS + 1))
FORMS = {
    "plain": TEXT.encode(),
    "no last line end": TEXT.encode()[:-1],
    "gzip": gzip.compress(TEXT.encode()),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": TEXT.replace("\n", "\r").encode(),
    "redrawn": TEXT.replace("naïve", "\rwait\rnaïve").encode(),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(log_text, "STRIDE_BYTES", 70_001)
    library = Library(tmp_path / "data")

    def store(content):
        (tmp_path / "train.log").write_bytes(content)
        run = library.runs.create("run", {"train.log": tmp_path / "train.log"})
        return library, run.id, run.files[0]

    return store


@pytest.mark.parametrize("form", FORMS)
def test_each_point_is_on_the_line_that_the_loader_names(store, form):
    library, run_id, file = store(FORMS[form])
    series = library.open(run_id).timeline.metrics[0].series
    for _ in ("making the bookmarks", "using the cached ones"):
        with log_text.open_log(library, run_id, file) as text:
            assert text.line_count == 2 * STEPS
            assert len(text.lines(1, 3 * STEPS)) == 2 * STEPS
            for row in range(0, STEPS, 211):
                line = int(series.keys("line")[row])
                assert text.lines(line, 1) == {line: f"step {row + 1} loss {row + 1}.5".encode()}
            assert list(text.search("STEP 5999 ", 1, 9).lines) == [11_997]
            found = text.search("NAÏVE", 7_001, 2)
            assert (list(found.lines), found.stopped_at) == ([7_002, 7_004], 7_006)


def test_a_search_says_where_it_stopped(store, monkeypatch):
    monkeypatch.setattr(log_text, "SEARCH_BYTES", 1)
    with log_text.open_log(*store(TEXT.encode())) as text:
        found = text.search("absent", 1, 9)
    assert found.lines == {}
    assert 1 < found.stopped_at < 2 * STEPS


def test_the_text_follows_a_file_that_grows(store):
    library, run_id, file = store(TEXT.encode())
    for more, last in ((b"half", b"half"), (b" and half\n", b"half and half")):
        with library.runs.path(run_id, file).open("ab") as opened:
            opened.write(more)
        with log_text.open_log(library, run_id, file) as text:
            assert text.lines(text.line_count, 5) == {2 * STEPS + 1: last}


def test_a_binary_file_has_no_text(store):
    with pytest.raises(LoadError, match="binary"), log_text.open_log(*store(bytes(range(256)))):
        pass
