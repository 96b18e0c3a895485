import io
import tarfile
import zipfile

import pytest

import wattline
from wattline.data_loaders.limits import Limits
from wattline.store.errors import TooLargeError
from wattline.store.folders.archives import expand
from wattline.store.runs.run_store import RunStore

POWER = b"time_s,power_w\n0,100\n10,100\n"
LOG = b"step 1 loss 0.5\nstep 2 loss 0.4\n"
KINDS = ["zip", "", "gz", "bz2", "xz"]


def packed(path, kind, members):
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, f"w:{kind}") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        link = tarfile.TarInfo("run/link.log")
        link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere.log"
        archive.addfile(link)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_gives_its_logs_whatever_else_it_holds(tmp_path, kind):
    members = {"./run/gpu.csv": POWER, "run/a\nb.log": LOG, f"run/{'é' * 200}.log": LOG}
    members |= dict.fromkeys(["run/Icon\r", "run/._gpu.csv", "../out", "..\\out", "m.pt"], b"1")
    found = expand({"logs": packed(tmp_path / "logs", kind, members)}, tmp_path, Limits())
    assert [name[:11] for name in found] == ["run/gpu.csv", "run/a_b.log", "run/ééééééé"]
    assert [path.read_bytes() for path in found.values()] == [POWER, LOG, LOG]


@pytest.mark.parametrize("kind", KINDS[::2])
@pytest.mark.parametrize("limits", [Limits(file_bytes=50_000), Limits(files=2)])
def test_an_archive_is_held_to_the_limits(tmp_path, kind, limits):
    path = packed(tmp_path / "logs", kind, {f"{n}.log": b"0" * 20_000 for n in range(3)})
    with pytest.raises(TooLargeError):
        expand({"logs": path}, tmp_path, limits)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_cut_off_archive_is_called_that(tmp_path, kind):
    path = packed(tmp_path / "logs", kind, {"a.log": " ".join(map(str, range(9000))).encode()})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(Exception, match="archive is cut off or damaged"):
        wattline.read(path)


@pytest.mark.parametrize(("members", "cause"), [({}, "is empty"), ({"m.pt": b"1"}, "no logs")])
def test_a_zip_with_nothing_to_read_is_called_that(tmp_path, members, cause):
    with pytest.raises(Exception, match=cause):
        wattline.read(packed(tmp_path / "logs.zip", "zip", members))


def test_an_odd_name_in_a_folder_refuses_nothing(tmp_path):
    for name, data in {"gpu\t.csv": POWER, "Icon\r": b""}.items():
        (tmp_path / name).write_bytes(data)
    assert [source["name"] for source in wattline.read(tmp_path).report["sources"]] == ["gpu_.csv"]


def test_a_run_is_named_after_its_largest_log(tmp_path):
    files = {"gpu.csv": POWER, "model.pt": b"\x80\x02" * 99, "plot.png": b"\x89PNG\0" * 99}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    runs = RunStore(tmp_path / "runs", Limits())
    assert runs.create(None, {name: tmp_path / name for name in files}).name == "gpu"
    assert runs.create(None, {"a.tar.gz": packed(tmp_path / "a", "gz", files)}).name == "a"
