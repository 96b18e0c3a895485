"""Wattline as people install it, outside the checkout."""

import re
import shutil
import site
import subprocess
import sys
import zipfile

import pytest
import requests

from tests.serving import ROOT, started

OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def run(*words, **options):
    subprocess.run(list(map(str, words)), check=True, **options)


@pytest.fixture(scope="module")
def source(program, tmp_path_factory):
    """A repository of the project's files as they are now."""
    folder, git = tmp_path_factory.mktemp("source") / "wattline", program("git")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        run(git, *identity, *words, cwd=folder, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", source.parent, source)
    return next(source.parent.glob("*.whl"))


def assert_serves_the_run(server):
    report = server.url.replace("/runs/", "/api/runs/") + "/report"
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


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_serves_a_run_when_installed(origin, source, wheel, example_folder, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    # It borrows this environment's libraries. Their own .pth files, and so the checkout, stay out.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    wanted = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", wanted, cwd=tmp_path)
    (tmp_path / "components.py").write_text(
        "raise SystemExit('the user has a module of this name')"
    )
    options = {"command": [tmp_path / "venv/bin/wattline"], "cwd": tmp_path}
    with started(tmp_path / "data", example_folder, **options) as server:
        assert_serves_the_run(server)


def test_python_app_py_serves_a_run(example_folder, tmp_path):
    with started(tmp_path, example_folder, command=[sys.executable, "app.py"]) as server:
        assert_serves_the_run(server)
