"""Wattline as people install it, outside the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import zipfile

import pytest
import requests

from tests.recorder import recording
from tests.serving import ROOT, started

OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")

BARE_JOB = """
import importlib.util, wattline
from types import SimpleNamespace as Stub
assert not any(map(importlib.util.find_spec, ["click", "numpy", "psutil", "pynvml"]))
with wattline.phase("eval"):
    wattline.log(step=1, auc=0.8)
state = Stub(is_local_process_zero=True, global_step=2)
wattline.HuggingFaceCallback().on_log(None, state, Stub(should_evaluate=False), {"loss": 0.5})
callback = wattline.LightningCallback()
callback.on_predict_start(None, None)
callback.on_predict_end(None, None)
"""


def run(*words, **options):
    subprocess.run(list(map(str, words)), check=True, **options)


@pytest.fixture(scope="module")
def source(program, tmp_path_factory):
    """A repository of the project's files as they are now."""
    folder, git = tmp_path_factory.mktemp("source") / "wattline", program("git")
    ignore = shutil.ignore_patterns(".*", "__pycache__", "tests")
    shutil.copytree(ROOT, folder, symlinks=True, ignore=ignore)
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        run(git, *identity, *words, cwd=folder, capture_output=True)
    return folder


@pytest.fixture(scope="module", params=["links", "no links"])
def clone(request, program, source, tmp_path_factory):
    """A clone, with symbolic links or, as on Windows, without them."""
    folder, links = tmp_path_factory.mktemp("clone") / "wattline", request.param == "links"
    run(program("git"), "clone", "--quiet", "-c", f"core.symlinks={links}", source, folder)
    assert (folder / "wattline/components").is_dir() == links
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", clone.parent, clone)
    return next(clone.parent.glob("*.whl"))


@pytest.fixture
def python(tmp_path, monkeypatch):
    """A new environment with Wattline's libraries, but not Wattline."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    # The borrowed folder's own .pth files, and so this checkout, stay out.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return tmp_path / "venv/bin/python"


def docker_context(clone, folder):
    """What .dockerignore lets into the image."""
    folder.mkdir()
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        run("cp", "-RP", clone / name, folder)
    return folder


def assert_serves_the_run(server):
    report = server.url.partition("?")[0].replace("/runs/", "/api/runs/") + "/report"
    assert requests.get(report, timeout=60).json()["gpu"]["count"] == 2
    assert "plotly" in requests.get(f"{report}.html", timeout=60).text
    assets = re.findall(r'"(/assets/[^"]+)"', requests.get(server.url, timeout=60).text)
    linked = [path for path in (ROOT / "assets").iterdir() if path.suffix in (".js", ".css")]
    assert len(assets) == len(linked)
    assert all(requests.get(server.origin + path, timeout=60).ok for path in assets)


def test_the_wheel_installs_one_top_level_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name.partition("/")[0] for name in archive.namelist()}
    assert {name for name in names if not name.endswith(".dist-info")} == {"wattline"}


@pytest.mark.parametrize("origin", ["wheel", "git", "editable", "docker"])
def test_it_works_when_installed(origin, python, clone, wheel, example_folder, tmp_path):
    wanted = {
        "wheel": [wheel],
        "git": [f"git+{clone.as_uri()}"],
        "editable": ["-e", clone],
        "docker": [docker_context(clone, tmp_path / "src")],
    }[origin]
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", *wanted, cwd=tmp_path)
    for name in ("components", "data_loaders", "app"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this module belongs to the user')")
    options = {"command": [python, "-m", "wattline"], "cwd": tmp_path}
    with started(tmp_path / "data", example_folder, **options) as server:
        assert_serves_the_run(server)
    run(python.with_name("wattline"), "--version", cwd=tmp_path)


def test_a_job_needs_none_of_wattlines_libraries(wheel, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    (packages,) = tmp_path.glob("bare/lib/*/site-packages")
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", packages, wheel)
    # tests/frameworks runs the callbacks under the real frameworks.
    (tmp_path / "transformers.py").write_text("class TrainerCallback: ...")
    (tmp_path / "pytorch_lightning.py").write_text("class Callback: ...")
    (tmp_path / "train.py").write_text(BARE_JOB)
    job = [tmp_path / "bare/bin/python", "-E", tmp_path / "train.py"]
    result = recording.run(list(map(str, job)), tmp_path / "run", os.environ, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [
        (row["step"], row.get("eval/auc") or row["loss"])
        for row in recording.metrics(tmp_path / "run")
    ] == [(1, 0.8), (2, 0.5)]
    assert recording.markers(tmp_path / "run") == [
        "eval_start",
        "eval_end",
        "test_start",
        "test_end",
    ]


def test_python_app_py_serves_a_run(python, clone, example_folder, tmp_path):
    with started(tmp_path, example_folder, command=[python, "app.py"], cwd=clone) as server:
        assert_serves_the_run(server)


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, wattline; wattline.log, wattline.InputError; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"dash", "numpy", "pandas", "pyarrow"} & set(loaded)
