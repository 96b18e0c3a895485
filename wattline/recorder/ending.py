"""What the recorder does once its job has ended, within a few seconds: a cluster is waiting."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from wattline.recorder.command import STDERR
from wattline.recorder.console import say
from wattline.recorder.signals import SignalQueue


class Deadline:
    """One time limit for all the waits at the end. A signal ends them at once."""

    def __init__(self, seconds: float, signals: SignalQueue) -> None:
        self._at_s = time.monotonic() + seconds
        self._signals = signals

    def wait_until(self, is_done: Callable[[], bool]) -> bool:
        while not is_done():
            if time.monotonic() >= self._at_s:
                return False
            if self._signals.interrupted(0.02):
                self._at_s = 0.0
        return True


def command_line(*arguments: str) -> str:
    """Return a Wattline command as the user can type it here."""
    program = ["wattline"] if shutil.which("wattline") else [sys.executable, "-m", "wattline"]
    return shlex.join([*program, *arguments])


def print_summary(folder: Path, deadline: Deadline) -> None:
    """Run `wattline report` in another process, which keeps pandas out of this one."""
    try:
        # Its own temporary folder, since a report that is killed cannot clean up.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile("w+", errors="replace") as errors,
            subprocess.Popen(
                [sys.executable, "-m", "wattline", "report", str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=STDERR,
                stderr=errors,
                env=os.environ | {"TMPDIR": scratch},
            ) as report,
        ):
            if not deadline.wait_until(lambda: report.poll() is not None):
                report.kill()
                later = command_line("report", str(folder))
                say(f"There is no summary yet, so as not to hold the GPUs. Print it with: {later}")
                return
            errors.seek(0)
            messages = errors.read().strip().splitlines()
    except OSError as error:
        say(f"There is no summary: {error.strerror}.")
        return
    if report.returncode:
        say(f"There is no summary: {messages[-1] if messages else 'it was cut short.'}")
    else:
        for line in messages:
            say(line)


def print_push_command(folder: Path, server: str, token: str | None, token_refused: bool) -> None:
    """Print the command that completes the run. It names a private file with the token."""
    arguments = ["push", str(folder), "--server", server]
    saved = _save_token(server, token) if token and not token_refused else None
    if saved:
        arguments += ["--token-file", str(saved)]
    how = (
        "With the right token in WATTLINE_TOKEN, send"
        if not saved and (token or token_refused)
        else "Send"
    )
    say(f"The server does not have all of it. {how} the rest with: {command_line(*arguments)}")


def _save_token(server: str, token: str) -> Path | None:
    """Keep the token where only this user can read it, and not in a folder that gets shared."""
    from platformdirs import user_state_path

    folder = user_state_path("wattline", appauthor=False)
    path = folder / f"token-{hashlib.sha256(server.encode(errors='replace')).hexdigest()[:8]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder)  # readable by its owner alone
        with os.fdopen(descriptor, "w") as file:
            file.write(token)
        Path(draft).replace(path)
    except OSError:
        return None
    return path
