"""Runs the recorder in a process of its own, and reads what it wrote."""

import csv
import json
import subprocess
import sys
import textwrap
import time
from datetime import datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The summary's own process takes a second to start, so only the test of it lets it run.
RECORDER = """
import json, sys
from pathlib import Path
from wattline.recorder import record as _recorder
command, folder, server, token, setup = json.loads(sys.argv[1])
print_summary, _recorder.print_summary = _recorder.print_summary, lambda *_: None
# What takes a recorder seconds takes this one tenths.
from wattline.recorder import gpus, notifier
_recorder.FLUSH_INTERVAL_S, gpus.FULL_INTERVAL_S, notifier.RETRY_WAITS_S = 0.05, 0.2, [0]
if server:
    from wattline.recorder import client
    client.SEND_INTERVAL_S = 0.05
options = {"exit_wait_s": 60}
exec(setup)
sys.exit(_recorder.record(command, folder and Path(folder), server, token, **options))
"""
WITH_SUMMARY = "_recorder.print_summary = print_summary\n"


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


def start(command, folder, env, server=None, token=None, setup="", **options):
    """`setup` is code to run in the recorder's process first. It can add to `options`."""
    arguments = json.dumps([command, folder and str(folder), server, token, setup])
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-c", RECORDER, arguments],
        env={**env, "PYTHONPATH": str(ROOT)},
        start_new_session=True,
        **(pipes | {"text": True} | options),
    )


def finish(process, timeout_s=60):
    stdout, stderr = process.communicate(timeout=timeout_s)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(command, folder, env, **options):
    return finish(start(command, folder, env, **options))


def wait_until(condition, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.02)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def markers(folder):
    return [row["marker"] for row in rows(folder / "markers.csv")]


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def logged(folder):
    """The lines of output.log, after checking and removing their stamps."""
    path = folder / "output.log"
    lines = path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []
    stamps = [datetime.fromisoformat(line[:29]) for line in lines]
    assert stamps == sorted(stamps)
    assert all(stamp.tzinfo for stamp in stamps)
    return [line[30:] for line in lines]
