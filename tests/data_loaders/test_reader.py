import csv
import gzip
import pickle
import threading
import zipfile
from datetime import datetime

import openpyxl
import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.loading import assert_same, load
from wattline.data_loaders import reader
from wattline.data_loaders.archives import is_archive
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import LineCutter
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.reader import HEAD_BYTES, Reader, is_compressed, read_chunks

MARKERS = fixtures.marker_csv()
SAVED = {
    "crlf": MARKERS.replace("\n", "\r\n").encode(),
    "cr": MARKERS.replace("\n", "\r").encode(),
    "cr cr lf": MARKERS.replace("\n", "\r\r\n").encode(),
    "bom": MARKERS.encode("utf-8-sig"),
    "utf-16": MARKERS.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": f"\ufeff{MARKERS}".encode("utf-16-be"),
    "colours": "".join(f"\x1b[32m{it}\x1b[0m\n" for it in MARKERS.splitlines()).encode(),
    "nul tail": MARKERS.encode() + bytes(5000),
    "no last line end": MARKERS.encode()[:-1],
}


def content(path, limits=None):
    return b"".join(chunk for chunk, _ in read_chunks(path, limits or Limits()))


def write_zip(path, names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return path


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this run"])
    sheet = book.create_sheet()
    header, *rows = csv.reader(MARKERS.splitlines())
    for row in (["Power of a run"], [], header):
        sheet.append(row)
    for gpu, time, power, memory, name in rows:
        sheet.append([int(gpu), datetime.fromisoformat(time), float(power), float(memory), name])
    book.save(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("how", SAVED)
def test_encodings_and_line_ends_change_nothing(how):
    assert_same(load(SAVED[how]), load(MARKERS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_character_or_a_line_end_may_be_cut_in_two(encoding):
    rows = [f"{i},100,étape{i // 2000}\r\n" for i in range(6000)]
    data = "".join(["time_s,power_w,phase\r\n", *rows]).encode(encoding)
    found = load(data, range(HEAD_BYTES, HEAD_BYTES + 45))
    assert [name for name, _, _ in found.spans()] == ["étape0", "étape1", "étape2"]
    assert (len(found.samples), found.info.skipped_lines) == (6000, 0)


def decoded(data):
    """What the parsers get of these bytes, when they come seven at a time after the head."""
    cutter = LineCutter(data[:HEAD_BYTES], Limits())
    blocks = [cutter.cut(data[:HEAD_BYTES])]
    for start in range(HEAD_BYTES, len(data), 7):
        cutter = pickle.loads(pickle.dumps(cutter))
        blocks.append(cutter.cut(data[start : start + 7]))
    return b"".join(blocks).decode()


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("gbk", "整体测试集上的损失: 0.5"),
        ("big5", "開始訓練模型 驗證損失 0.5"),
        ("shift_jis", "エポック 1 検証の損失 0.5"),
        ("cp1251", "Эпоха 1, ошибка на валидации 0.5"),
        ("cp1252", "Époque 1, précision de validation 0.5"),
        ("cp1252", "Date , GPU Clock [MHz] , GPU Temperature [°C] , Board Power Draw [W] ,"),
        ("utf-16", "验证 loss 0.5"),
        ("utf-8-sig", "验证 loss 0.5"),
        ("utf-8", " 50%|█████▌    | 5/10 [00:01<00:01, loss=0.5]"),
    ],
)
def test_a_few_lines_in_any_encoding_are_read_as_they_were_written(encoding, line):
    text = f"{line}\n" + "step 1 loss 0.5\n" * (HEAD_BYTES // 16) + f"{line}\n" * 3
    text = text[-HEAD_BYTES // 2 - 99 :] if encoding == "utf-16" else text
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("before", [HEAD_BYTES - 2, HEAD_BYTES - 1, HEAD_BYTES + 50])
def test_utf8_may_first_show_at_the_end_of_the_head_or_past_it(before):
    text = "\n" * (before - 5) + "loss 验证\n"
    assert decoded(text.encode()) == text


@pytest.mark.parametrize(("damage", "shown"), [(b"\xe2\x96", "\ufffd"), (bytes(900), "")])
def test_damage_among_progress_bars_costs_only_its_own_bytes(damage, shown):
    bars = " 50%|█████▌    | 5/10 [00:01<00:01, loss=0.5]\n" * 20
    assert decoded(bars.encode() + damage + bars.encode()) == bars + shown + bars


def test_a_workbook_gives_the_csvs_result(workbook):
    assert is_compressed(workbook)
    assert_same(load(content(workbook)), load(MARKERS), but_lines=True)


def test_a_workbook_is_measured_before_it_is_unpacked(workbook):
    with pytest.raises(LoadError, match="unpacks to over the limit"):
        content(workbook, Limits(file_bytes=workbook.stat().st_size))


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(LoadError, match="workbook is damaged"):
        content(write_zip(tmp_path / "a.xlsx", ["xl/workbook.xml"]))


def test_only_a_zip_of_files_is_an_archive(tmp_path, workbook):
    (tmp_path / "a.csv").write_text(MARKERS)
    assert is_archive(write_zip(tmp_path / "run.zip", ["run/gpu.csv"]))
    assert not is_archive(write_zip(tmp_path / "model.pt", ["model/data.pkl", "model/version"]))
    assert not is_archive(workbook)
    assert not is_archive(tmp_path / "a.csv")


def test_gzip_is_unpacked_within_the_limit(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(gzip.compress(MARKERS.encode()))
    assert content(path) == MARKERS.encode()
    with pytest.raises(LoadError, match="over the limit of 900 bytes"):
        content(path, Limits(file_bytes=900))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(LoadError, match="gzip data is damaged"):
        content(path)


def test_feeding_ahead_gives_every_row_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 20_000)
    path = tmp_path / "gpu.csv"
    path.write_text(fixtures.smi_csv(2000))
    fed = list(Reader(ReadContext()).feed_all(read_chunks(path, Limits())))
    times = [time for found, _ in fed for tables in found for time in tables.samples["time_s"]]
    assert times == load(path.read_bytes()).samples["time_s"].tolist()
    assert fed[-1][1] == path.stat().st_size


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b" \r\n\0\0", "empty"),
        (bytes(range(256)) * 9, "binary"),
        (b"timestamp,power.draw\n", "No row"),
        (b"city,people\nOslo,700000\nBergen,290000\n", "'city', 'people'. Choose the columns"),
    ],
)
def test_a_file_with_nothing_to_read_says_why(data, cause):
    with pytest.raises(LoadError, match=cause):
        load(data)


@pytest.mark.parametrize("end", ["", "\n1,2\n"])
def test_a_line_past_the_limit_is_refused(end):
    with pytest.raises(LoadError, match="line is over the limit of 1,000 bytes"):
        load(fixtures.smi_csv(900) + "x" * 1001 + end, limits=Limits(line_bytes=1000))


def test_a_header_may_be_longer_than_the_head():
    names = [f"layer_{i}_{'x' * 80}_loss" for i in range(750)]
    found = load(fixtures.lines(",".join(["step", *names]), *["1" + ",0.5" * 750] * 2))
    assert found.metrics["name"].nunique() == 750


def test_a_pattern_goes_to_the_text_grammar():
    found = load(MARKERS, pattern=r",(?P<watts>\d+\.5),")
    assert found.samples.empty
    assert len(found.series("watts")) == 12


def test_a_chunk_cut_up_ahead_follows_a_header_that_changed_before_it():
    def rows(seconds, cells):
        return "".join(f"{1_757_894_400 + second},{cells}\n" for second in seconds).encode()

    chunks = [
        b"time,power_w,memory_mib\n" + rows(range(4000), "250,900"),
        b"time,memory_mib,power_w\n" + rows(range(4000, 4100), "900,250"),
        rows(range(4100, 4200), "900,250"),
    ]
    one = Reader(ReadContext())
    ahead = [one._prepare(chunk) for chunk in chunks]
    assert [watts for rest in ahead for watts in rest().samples["power_w"]] == [250] * 4200


def test_an_error_comes_after_the_rows_before_it_and_ends_the_threads():
    def chunks():
        yield fixtures.smi_csv(2000).encode(), 1
        raise LoadError("The disk went away.")

    before = set(threading.enumerate())
    fed = Reader(ReadContext()).feed_all(chunks())
    assert len(next(fed)[0][0].samples["time_s"])
    with pytest.raises(LoadError, match="went away"):
        next(fed)
    assert set(threading.enumerate()) <= before
