"""Chromium, and the apps that it is pointed at."""

import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Error, Page, sync_playwright

from benchmarks.inputs import ROOT
from tests.serving import free_port, wait_for

PATIENCE_S = 300
PEER_PYTHON = ROOT / ".venv-peer/bin/python"
FOUR_ROWS = "?row=power_w&row=memory_mib&row=utilization_pct&row=temperature_c"


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def new_page(browser: Browser) -> Iterator[Page]:
    """With an empty cache. A script that fails skips work, so it fails the benchmark."""
    errors: list[Error] = []
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    if errors:
        raise errors[0]


def open_chart(page: Page, url: str, lines: int) -> None:
    """Returns once so many lines are drawn."""
    page.goto(url, wait_until="commit")
    page.wait_for_function(
        "lines => document.querySelectorAll('.scatterlayer .js-line').length >= lines",
        arg=lines,
        polling=25,
    )


def peer(path: Path) -> AbstractContextManager[tuple[int, str]]:
    if not PEER_PYTHON.exists():
        raise SystemExit("plotly-resampler's environment is missing. `make bench` builds it.")
    return _listening(PEER_PYTHON, ROOT / "benchmarks/peer_app.py", path)


def bare_dash() -> AbstractContextManager[tuple[int, str]]:
    return _listening(sys.executable, ROOT / "benchmarks/bare_app.py")


@contextmanager
def _listening(*words: str | Path) -> Iterator[tuple[int, str]]:
    """The process id and the address of an app that takes its port last, once it listens."""
    port, quiet = free_port(), subprocess.DEVNULL
    command = [*words, str(port)]

    def listens() -> bool:
        assert process.poll() is None, f"{command} failed"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
        try:
            wait_for(listens, PATIENCE_S)
            yield process.pid, f"http://127.0.0.1:{port}"
        finally:
            process.kill()
