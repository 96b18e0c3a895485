"""`wattline record`: runs a job and writes what its GPUs did, and what it printed, to a folder."""

import hashlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from wattline.recorder import processes
from wattline.recorder.alarms import JobAlarms
from wattline.recorder.appending import AppendedFile
from wattline.recorder.causes import ask_slurm
from wattline.recorder.command import RESIZED, STDERR, SignalQueue, run_job
from wattline.recorder.console import in_background, say
from wattline.recorder.files import is_wanted
from wattline.recorder.folder import GPU, HOST, JOB, MARKERS, METRICS, OUTPUT, RecordingFiles, claim
from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuError, GpuSampler
from wattline.recorder.job_file import NO_LABELS, JobLines, RunLabels, completed
from wattline.recorder.joining import identify
from wattline.recorder.journal import journal_variables
from wattline.recorder.notifier import ANNOUNCED_VARIABLE, EVENTS, Notifier
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.rapl import RaplMeter

if TYPE_CHECKING:
    from wattline.recorder.client import Streamer

EXIT_WAIT_S = 5.0
FLUSH_INTERVAL_S = 0.4
# A driver or a disk that hangs must not keep the job from starting, or us from ending.
HANG_S = 5.0
STOP_WAIT_S = 2.5
# The job's open files are looked at ever less often, since a job opens its logs early.
FIRST_LOOK_S, LAST_LOOK_S = 0.5, 30.0
MAX_STATED_FILES = 200  # a job that writes more is writing data


def record(
    command: Sequence[str],
    directory: Path | None,
    server: str | None,
    token: str | None,
    interval_s: float = 0.1,
    job_key: str | None = None,
    notify: Sequence[str] = (),
    notify_on: Collection[str] = EVENTS,
    exit_wait_s: float = EXIT_WAIT_S,
    labels: RunLabels = NO_LABELS,
) -> int:
    """Runs the command under a recording, and returns its exit code.

    The files go to `directory`, or to a new folder, and also to the `server` if there is one.
    Recorders with the same `job_key` make one run. After the job, the summary, the server and the
    `notify` URLs get at most `exit_wait_s` together. With no command, it samples until it is
    interrupted, and returns 0.

    Call it from the main thread.
    """
    with SignalQueue() as signals:
        is_labelled, labels = labels != NO_LABELS, completed(labels, command)
        files = claim(directory, identify(command, job_key, user=labels.user), bool(server), labels)
        if files is None:
            say("Nothing is recorded.")
            return run_job(command, journal_variables(), None, signals)[0] if command else 1
        notifier = Notifier(notify if command else (), notify_on, files.folder / ".notified", token)
        recording = Recording(files, interval_s, command, notifier)
        if recording.gpu_error and not (command or recording.rapl.zones):
            say(recording.gpu_error)
            recording.close()
            files.tidy(directory is None, [JOB])
            return 1
        say(f"Recording to {files.folder}" + ("" if command else " until Ctrl-C"))
        if recording.gpu_error:
            rest = "The job runs, and its log is kept," if command else "The CPU is sampled"
            say(f"{recording.gpu_error} {rest} without GPU readings.")
        if server:
            recording.stream_to(server, token)
        exit_code, started = recording.run(signals)
        deadline_s = time.monotonic() + exit_wait_s
        recording.end(exit_code, signals, deadline_s - exit_wait_s / 2)
        unwanted = [] if started else [GPU, HOST]
        # A job file that has only its header serves to join other recorders, or to resume a stream.
        if not (files.identity.job or server or (started and (command or is_labelled))):
            unwanted.append(JOB)
        kept = files.tidy(directory is None, unwanted)
        signals.discard()
        _print_ending(recording, kept, token, signals, deadline_s)
        if not signals.wait_until(lambda: not notifier.sending, deadline_s):
            say("A notification got no answer in time, and may not have arrived.")
        return exit_code


class Recording:
    """Samples the GPUs and writes the recording's files, from its construction until `close`.

    That happens in background threads, so that neither the driver nor the disk can hold up the job.
    """

    def __init__(
        self, files: RecordingFiles, interval_s: float, command: Sequence[str], notifier: Notifier
    ) -> None:
        self.files, self._command, self._notifier = files, command, notifier
        self.gpu_error: str | None = None
        self.streamer: Streamer | None = None
        self.rapl = RaplMeter(say if files.identity.is_first_task else lambda _remedy: None)
        self._alarms = JobAlarms(notifier, files) if notifier.announced else None
        self._job_mark = files.identity.scope + files.identity.job or files.identity.id
        self._log, self._job_file = (AppendedFile(files.path(it), say) for it in (OUTPUT, JOB))
        self._gpu_csv, self._host_csv = (GpuCsvWriter(files.path(it), say) for it in (GPU, HOST))
        self._line = JobLines()
        self._running = False
        self._ready, self._stop = threading.Event(), threading.Event()
        self._sampler = in_background(self._sample, interval_s)
        self._flusher = in_background(self._flush)
        if not self._ready.wait(HANG_S):
            say("The NVIDIA driver is slow to answer. Readings begin when it does.")

    def stream_to(self, server: str, token: str | None) -> None:
        # Imported here: requests would add a third to the memory of a recording with no server.
        from wattline.recorder.client import ServerApi, ServerError, Streamer

        try:
            self.streamer = Streamer(self.files, ServerApi(server, token))
            in_background(self.streamer.run)
        except ServerError as error:
            say(f"{error} The recording is not streamed.")

    def run(self, signals: SignalQueue) -> tuple[int, bool]:
        """Runs the command, as `run_job` does. With none, waits for a signal."""
        if not self._command:
            while signals.next() in (None, RESIZED):
                pass
            return 0, True
        variables = journal_variables(self.files.path(MARKERS), self.files.path(METRICS)) | {
            processes.JOB_VARIABLE: self._job_mark,
            processes.RECORDER_VARIABLE: self.files.identity.id,
            ANNOUNCED_VARIABLE: " ".join(self._notifier.announced),
        }
        self._state("start", pid=os.getpid())
        self._state("announces", messages=self._notifier.announced)
        self._running = True
        in_background(self._follow_processes)
        return run_job(self._command, variables, self._log, signals)

    def end(self, exit_code: int, signals: SignalQueue, deadline_s: float) -> None:
        """States how the command ended, closes the recording, and sends the last message."""
        stopped = ask_slurm() if self._command and self.files.identity.is_first_task else None
        self._running = False
        if self._command:
            self._state("end", exit_code=exit_code, **({"stopped": stopped} if stopped else {}))
        self.close()
        if self._alarms:
            self._alarms.ended(exit_code, stopped)
            # What has not been delivered by the deadline is left to the server.
            sent = signals.wait_until(lambda: not self._notifier.sending, deadline_s)
            self._state("announces", messages=self._notifier.announced if sent else [])
            self._job_file.flush()

    def close(self) -> None:
        self._stop.set()
        self._flusher.join(2 * STOP_WAIT_S)

    def _state(self, event: str, **values: object) -> None:
        self._job_file.add(self._line(event, time.time(), **values))

    def _follow_processes(self) -> None:
        """States the files that the job writes, and whether other jobs keep the CPU busy.

        By the files, a server tells which logs are the job's. A name and an inode identify one even
        where a container or a node mounts it elsewhere.
        """
        stated: set[tuple[str, int]] = set()
        busy: set[int] = set()
        time.sleep(pause_s := FIRST_LOOK_S)
        while self._running and len(stated) < MAX_STATED_FILES:
            found = set()
            for path in processes.files_written({"job": [os.getpid()]})["job"]:
                if path.parent != self.files.folder and is_wanted([path.name]):
                    with suppress(OSError):
                        found.add((path.name, path.stat().st_ino))
            if new := sorted(found - stated):
                stated |= found
                self._state("writes", files=new)
            # One look may catch a program that is only starting, such as another rank's recorder.
            earlier = busy
            busy = processes.busy_strangers(self._job_mark) if self.rapl.zones else set()
            if earlier & busy:
                self._state("gpu", host=socket.gethostname(), gpu="cpu", sharing="shared")
            time.sleep(pause_s := min(2 * pause_s, LAST_LOOK_S))

    def _sample(self, interval_s: float) -> None:
        try:
            with NvmlSource(say) as source:
                self._sample_source(source, interval_s)
        except GpuError as error:
            self.gpu_error = str(error)
        finally:
            self._ready.set()

    def _sample_source(self, source: NvmlSource, interval_s: float) -> None:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        named = None if listed is None else source.named_by(listed)
        job_gpus = processes.RecordedGpus(self.files.identity.id, self._job_mark, named)
        if named is not None and not self._command:  # with no process to follow, it decides
            source.gpus = [gpu for gpu in source.gpus if gpu.index in named]
            if not source.gpus:
                raise GpuError(
                    f"CUDA_VISIBLE_DEVICES={listed!r} names no GPU of this host. "
                    "Set it to indices or UUIDs from nvidia-smi -L, or unset it."
                )
        ids = {gpu.index: gpu.uuid or str(gpu.index) for gpu in source.gpus}
        mig = {gpu.index for gpu in source.gpus if gpu.mig}
        for readings, intervals in GpuSampler(interval_s, self._stop).sample(source):
            self._gpu_csv.write(readings)
            if intervals and self._command:
                job_gpus.check(intervals, self._running)
                used, possible = ([ids[i] for i in sorted(each)] for each in job_gpus.use)
                self._state("gpus", used=used, possible=possible)
                if self._alarms:
                    self._alarms.add(intervals, job_gpus.use)
            for index in mig | job_gpus.shared if intervals else ():
                sharing = "mig" if index in mig else "shared"
                self._state("gpu", host=socket.gethostname(), gpu=index, sharing=sharing)
            self._ready.set()

    def _flush(self) -> None:
        last, stated_lines = False, 0
        while not last:
            if last := self._stop.wait(FLUSH_INTERVAL_S):
                self._sampler.join(STOP_WAIT_S)
            if self._running:
                self._state("alive")
            self._host_csv.write(self.rapl.read())
            if lines := self._log.dropped_lines - stated_lines:
                stated_lines += lines
                self._state("dropped", lines=lines)
            for file in (self._gpu_csv, self._host_csv, self._log, self._job_file):
                file.flush()
            if self._alarms:
                self._alarms.url = self.streamer.url if self.streamer else ""
                if self._running:
                    self._alarms.check()
                    self._state("announces", messages=self._notifier.announced)


def _print_ending(
    recording: Recording, kept: bool, token: str | None, signals: SignalQueue, deadline_s: float
) -> None:
    """Prints the summary and where the run is, while the server catches up."""
    folder, streamer = recording.files.folder, recording.streamer
    if streamer:
        streamer.ending.set()
    if not kept:
        say("Nothing was recorded.")
        return
    if recording.files.identity.is_first_task:
        print_summary(folder, signals, deadline_s)
    say(f"Open the run with: {_command_line(folder)}")
    if not streamer:
        return
    signals.wait_until(lambda: streamer.finished or streamer.token_refused, deadline_s)
    if streamer.finished:
        say(f"It is also at {streamer.url}")
        return
    arguments, how = ["push", folder, "--server", streamer.api.server], "Send"
    if token and not streamer.token_refused and (saved := _save_token(streamer.api.server, token)):
        arguments += ["--token-file", saved]
    elif token or streamer.token_refused:
        how = "With the right token in WATTLINE_TOKEN, send"
    say(f"The server does not have all of it. {how} the rest with: {_command_line(*arguments)}")


def print_summary(folder: Path, signals: SignalQueue, deadline_s: float) -> None:
    """Runs `wattline report` in another process, which keeps pandas out of this one."""
    # It gets a temporary folder of its own, since a report that is killed cannot clean up.
    with suppress(OSError), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        command = [sys.executable, "-m", "wattline", "report", str(folder)]
        variables = os.environ | {"TMPDIR": scratch}
        report = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=STDERR, env=variables)
        if not signals.wait_until(lambda: report.poll() is not None, deadline_s):
            report.kill()  # a cluster is waiting for the GPUs
        if report.wait() == 0:
            return
    say(f"There is no summary yet. Print it with: {_command_line('report', folder)}")


def _command_line(*arguments: object) -> str:
    """Returns a Wattline command as the user can type it here."""
    program = ["wattline"] if shutil.which("wattline") else [sys.executable, "-m", "wattline"]
    return shlex.join([*program, *map(str, arguments)])


def _save_token(server: str, token: str) -> Path | None:
    """Keeps the token where only this user can read it, and not in a folder that gets shared."""
    folder = user_state_path("wattline", appauthor=False)
    path = folder / f"token-{hashlib.sha256(server.encode(errors='replace')).hexdigest()[:8]}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder)  # readable by its owner alone
        with os.fdopen(descriptor, "w") as file:
            file.write(token)
        return Path(draft).replace(path)
    return None
