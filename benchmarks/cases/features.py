"""Every other feature, through each interface, in CPU time against reading the same run."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil
import requests

import wattline
from benchmarks import traces
from benchmarks.inputs import Inputs
from benchmarks.processes import run, serving
from benchmarks.results import Row, compared
from benchmarks.viewer import Viewer
from tests.serving import WATTLINE

SIZES = {"small": (8_000, 400), "large": (4_000_000, 200_000)}  # GPU rows, and lines of log
TABS = ("metrics", "phases", "cost", "notes", "log", "log&top=end", "log&find=done", "files")
VIEWS = ("x=step", "x=energy", "x=clock", "smooth=0.99", "sum=1", "log=1&logx=1", "gpu=0&gpu=1")
ROUTES = ("report", "report.html", "export/phases.csv")
ROUTES += tuple(
    f"export/{it}.{form}" for it in ("samples", "metrics") for form in ("csv", "parquet")
)

Times = dict[str, float]  # the first is that of reading the run


def measure(inputs: Inputs) -> Iterator[Row]:
    for size, (rows, lines) in SIZES.items():
        folder = inputs.files(f"run-{rows}-{lines}", partial(_run_files, rows, lines))
        for interface in _command, _notebook, _server:
            with inputs.scratch() as scratch:
                (_, read_s), *others = interface(folder, scratch).items()
            for feature, own_s in others:
                yield compared(f"A {size} run: {feature}", [own_s], "reading it", [read_s], None)


def _run_files(rows: int, lines: int) -> Iterator[tuple[str, bytes]]:
    yield "gpu.csv", b"".join(traces.smi_csv(rows))
    yield "train.log", b"".join(traces.paddlerec_log(lines))


def _command(folder: Path, scratch: Path) -> Times:
    commands = {
        "report --json": [folder],
        "report": [folder],
        "report --html": [scratch / "run.html", folder],
        "report --gpus 0,1": [folder],
        "compare": [folder, folder],
        "runs": [folder],
        "runs --statement": [folder],
        "runs --html": [scratch / "runs.html", folder],
        "explain": [folder / "train.log"],
    }
    return {
        f"`wattline {name}`": run([*WATTLINE, *name.split(), *paths])[0].cpu_s
        for name, paths in commands.items()
    }


def _notebook(folder: Path, _scratch: Path) -> Times:
    read = []
    calls: dict[str, Callable[[], object]] = {"read": lambda: read.append(wattline.read(folder))}
    for name in "report", "samples", "metrics", "phases":
        calls[f"`Run.{name}`"] = lambda name=name: getattr(read[0], name)
    calls["`Run.figure()`"] = lambda: read[0].figure()
    calls["`read_runs`"] = lambda: wattline.read_runs(folder)
    return _timed(calls, time.process_time)


def _server(folder: Path, scratch: Path) -> Times:
    with serving(scratch) as server:
        process, viewer = psutil.Process(server.process.pid), Viewer(server.url)

        def upload() -> None:
            run([*WATTLINE, "push", "--server", server.url, folder])
            viewer.run_id = requests.get(f"{server.url}/api/runs", timeout=60).json()[0]["id"]
            while not viewer.api("progress")["done"]:
                time.sleep(0.5)

        def download(route: str) -> None:
            address = f"{server.url}/api/runs/{viewer.run_id}/{route}"
            requests.get(address, timeout=600).raise_for_status()

        calls: dict[str, Callable[[], object]] = {"upload": upload}
        calls["the first chart"] = partial(viewer.view_s, "")
        calls |= {f"the chart with `{it}`": partial(viewer.view_s, it) for it in VIEWS}
        calls |= {f"`tab={it}`": partial(viewer.ask, "tabs.children", f"tab={it}") for it in TABS}
        calls["the findings"] = partial(viewer.ask, "findings.children")
        calls |= {f"`GET {it}`": partial(download, it) for it in ROUTES}
        return _timed(calls, lambda: sum(process.cpu_times()[:2]))


def _timed(calls: dict[str, Callable[[], object]], cpu_s: Callable[[], float]) -> Times:
    found = {}
    for name, call in calls.items():
        since_s = cpu_s()
        call()
        found[name] = cpu_s() - since_s
    return found
