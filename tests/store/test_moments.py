"""Offsets and notes stay where they were put, whatever files come and go."""

import json
from datetime import timedelta

import pytest

from tests.server.callbacks import act
from tests.store.logs import START, stored
from wattline.components.dashboard import create_dashboard
from wattline.components.tabs.files import parse_shift
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.errors import StoreError


def gpu_log(start_s, seconds=100):
    rows = (f"{START + timedelta(seconds=start_s + s)},0,100\n" for s in range(seconds + 1))
    return f"time,gpu,power_w\n{''.join(rows)}".encode()


def train_log(start_s):
    stamps = (START + timedelta(seconds=start_s + 10 * step) for step in range(5))
    return "".join(f"{at} step: {n}, loss: 0.{9 - n}\n" for n, at in enumerate(stamps)).encode()


STEPS_ONLY = b"step,loss\n0,0.9\n10,0.8\n20,0.7\n"


class Page:
    """One stored run, changed through the page's own actions."""

    def __init__(self, folder, files):
        self.folder = folder
        site = Site(Settings(data_dir=folder / "data"))
        self.client, self.library = create_dashboard(site).server.test_client(), site.library
        self.id = stored(self.library, folder, files)

    def act(self, action, **fields):
        act(self.client, action, run=self.id, **fields)

    def add(self, name, content):
        (self.folder / name).write_bytes(content)
        self.library.runs.add_files(self.id, {name: self.folder / name})

    def as_format_1(self, offsets_s, notes):
        path = self.library.runs.folder / self.id / "run.json"
        document = json.loads(path.read_text()) | {"version": 1, "notes": notes}
        for file in document["files"]:
            if file["path"] in offsets_s:
                file["offset_s"] = offsets_s[file["path"]]
        path.write_text(json.dumps(document))

    def _clock_s(self, at):
        clock = self.library.open(self.id).timeline.clock_at(at)
        return (clock.replace(tzinfo=None) - START).total_seconds()

    @property
    def training_s(self):
        """When training starts on the GPU log's clock, in seconds after START."""
        metric = self.library.open(self.id).timeline.metrics[0]
        assert not metric.placement.loose
        return self._clock_s(metric.curve.span[0])

    @property
    def notes_s(self):
        notes = self.library.open(self.id).notes
        return [self._clock_s(at) for n in notes for at in (n.start, n.end) if at is not None]


def test_an_offset_and_a_note_survive_added_and_removed_files(tmp_path):
    page = Page(tmp_path, {"gpu.csv": gpu_log(0), "train.log": train_log(20 - 8 * 3600)})
    page.act("offset", file="train.log", shift="+8 h")
    page.act("add-note", text="slow", start="0:30", end="45")
    changes = [
        lambda: page.add("earlier.csv", gpu_log(-500, 400)),
        lambda: page.act("remove-file", file="earlier.csv"),
        lambda: page.add("whole.csv", gpu_log(-50, 300)),
        lambda: page.act("remove-file", file="gpu.csv"),
        lambda: page.act("remove-file", file="gpu.csv", undo="1"),
    ]
    for change in [lambda: None, *changes]:
        change()
        assert (page.training_s, page.notes_s) == (20, [30, 45])


def test_a_gpu_log_that_overlaps_the_shifted_logs_own_stamps_moves_nothing(tmp_path):
    page = Page(tmp_path, {"gpu.csv": gpu_log(0), "train.log": train_log(20 - 3600)})
    page.act("offset", file="train.log", shift="1h")
    page.add("earlier.csv", gpu_log(-3600))
    assert page.training_s == 20
    assert page.library.open(page.id).timeline.extent == (0, 3700)


def test_a_note_on_a_step_follows_it_onto_a_clock(tmp_path):
    page = Page(tmp_path, {"train.csv": STEPS_ONLY})
    page.act("add-note", text="here", start="5")
    page.add("gpu.csv", gpu_log(0))
    assert page.notes_s == [25]


def test_a_note_whose_files_are_gone_is_kept_and_not_drawn(tmp_path):
    page = Page(tmp_path, {"gpu.csv": gpu_log(0)})
    page.act("add-note", text="here", start="5")
    page.add("later.csv", gpu_log(900))
    page.act("remove-file", file="gpu.csv")
    assert page.notes_s == []
    page.act("remove-file", file="gpu.csv", undo="1")
    assert page.notes_s == [5]


@pytest.mark.parametrize("opened_first", [True, False])
@pytest.mark.parametrize(("offset_s", "notes_s"), [(7.5, [30, 45]), (-20, [10, 25])])
def test_format_1_keeps_its_places(tmp_path, opened_first, offset_s, notes_s):
    page = Page(tmp_path, {"gpu.csv": gpu_log(0), "train.log": train_log(5000)})
    page.as_format_1({"train.log": offset_s}, [{"text": "a", "start": 30, "end": 45, "id": "a"}])
    if opened_first:
        (note,) = page.library.open(page.id).notes
        assert (note.start, note.end) == (30, 45)
    page.add("earlier.csv", gpu_log(-500, 400))
    assert (page.training_s, page.notes_s) == (offset_s, notes_s)
    saved = (page.library.runs.folder / page.id / "run.json").read_text()
    assert json.loads(saved)["version"] == 3
    assert "offset_s" not in saved


@pytest.mark.parametrize("absent", ["gpu.csv", "train.log"])
@pytest.mark.parametrize("just_begun", [False, True])
def test_format_1_keeps_its_places_though_a_file_is_briefly_missing(tmp_path, absent, just_begun):
    page = Page(tmp_path, {"gpu.csv": gpu_log(0), "train.log": train_log(5000)})
    page.as_format_1({"train.log": -20}, [{"text": "a", "start": 30, "end": 45, "id": "a"}])
    path = page.library.runs.folder / page.id / "files" / absent
    path.rename(tmp_path / "away")
    if just_begun:
        path.touch()
    page.library.open(page.id)
    page.act("rename", name="Changed meanwhile")
    (tmp_path / "away").rename(path)
    assert (page.training_s, page.notes_s) == (-20, [10, 25])
    assert page.library.runs.get(page.id).format_1_files is None


def test_format_1s_offset_holds_and_can_be_changed_while_another_file_is_missing(tmp_path):
    files = {"gpu.csv": gpu_log(0), "train.log": train_log(5000), "other.txt": b"A remark\n"}
    page = Page(tmp_path, files)
    page.as_format_1({"train.log": 12}, [])
    (path := page.library.runs.folder / page.id / "files" / "other.txt").unlink()
    assert page.training_s == 12
    page.act("offset", file="train.log", shift="-4980")
    path.write_bytes(files["other.txt"])
    assert page.training_s == 20


def test_format_1_keeps_the_offset_of_a_removed_file_and_drops_an_absurd_one(tmp_path):
    files = {"gpu.csv": gpu_log(0), "train.log": train_log(5000), "other.log": train_log(30)}
    page = Page(tmp_path, files)
    page.act("remove-file", file="train.log")
    page.as_format_1({"train.log": 12, "other.log": 1e300}, [])
    assert page.training_s == 30
    page.act("remove-file", file="train.log", undo="1")
    assert page.training_s == 12


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("offset", {"file": "train.log", "shift": "1e300"}, "not an offset"),
        ("offset", {"file": "train.log", "shift": "999999999999 d"}, "away from"),
        ("offset", {"file": "steps.csv", "shift": "5"}, "no clock"),
        ("offset", {"file": "gpu.csv", "shift": "5"}, "no clock"),
        ("add-note", {"text": "late", "start": "1:41"}, "from 0:00 to 1:40"),
        ("add-note", {"text": "long", "start": "10", "end": "9:00"}, "outside the run"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, action, fields, message):
    files = {"gpu.csv": gpu_log(0), "train.log": train_log(20), "steps.csv": STEPS_ONLY}
    with pytest.raises(AssertionError, match=message):
        Page(tmp_path, files).act(action, **fields)


@pytest.mark.parametrize(
    ("spellings", "seconds"),
    [
        (["+8 h", "8h", "8 Hours", "+08:00", "8:00:00", "480 min", "28,800", "+ 8 hr"], 28_800),
        (["-5:30", "\N{MINUS SIGN}5 h 30 min", "-5h30", "-5,5 h", "-5h30m"], -19_800),
        (["0.25", ".25s", "250 ms", "0,250"], 0.25),
        (["1 day 2 s"], 86_402),
    ],
)
def test_spellings_of_an_offset(spellings, seconds):
    assert [parse_shift(text) for text in spellings] == [seconds] * len(spellings)


@pytest.mark.parametrize("text", ["8 months", "h", "-", "nan", "8 30", "1:75", "8 h - 5 min"])
def test_text_that_is_no_offset(text):
    with pytest.raises(StoreError, match="not an offset"):
        parse_shift(text)
