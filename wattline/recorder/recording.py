"""The background work of a recording: sampling the power, and writing the files."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from wattline.recorder.alarms import JobAlarms
from wattline.recorder.appending import AppendedFile
from wattline.recorder.console import say
from wattline.recorder.files import is_wanted
from wattline.recorder.folder import GPU, HOST, JOB, OUTPUT, RecordingFiles
from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuError
from wattline.recorder.job_file import JobLines
from wattline.recorder.job_gpus import JOB_VARIABLE, RECORDER_VARIABLE, RecordedGpus, busy_strangers
from wattline.recorder.notifier import ANNOUNCED_VARIABLE
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.open_files import files_written
from wattline.recorder.rapl import RaplMeter
from wattline.recorder.sampling import sample

FLUSH_INTERVAL_S = 0.4
# A driver or a disk that hangs must not keep the job from starting, or us from ending.
HANG_S = 5.0
STOP_WAIT_S = 2.5
# The job's open files are looked at ever less often, since a job opens its logs early.
FIRST_LOOK_S, LAST_LOOK_S = 0.5, 30.0
MAX_STATED_FILES = 200  # a job that writes more is writing data


class Recording:
    """Samples the GPUs and writes the recording's files, from its construction until `close`.

    That happens in background threads, so that neither the driver nor the disk can hold up the job.
    The job's output goes into `log`, and the job must be given the `variables`.
    """

    def __init__(
        self, files: RecordingFiles, interval_s: float, has_command: bool, alarms: JobAlarms | None
    ) -> None:
        self.files = files
        self.gpu_error: str | None = None
        self._job_mark = files.identity.scope + files.identity.job or files.identity.id
        self.log = AppendedFile(files.path(OUTPUT), say)
        self._has_command = has_command
        self._alarms = alarms
        self.variables = {
            JOB_VARIABLE: self._job_mark,
            RECORDER_VARIABLE: files.identity.id,
            ANNOUNCED_VARIABLE: " ".join(alarms.notifier.announced if alarms else ()),
        }
        self._job_file = AppendedFile(files.path(JOB), say)
        self._gpu_csv = GpuCsvWriter(files.path(GPU), say)
        self.rapl = RaplMeter(say if files.identity.is_first_task else lambda _remedy: None)
        self._host_csv = GpuCsvWriter(files.path(HOST), say)
        self._line = JobLines()
        self._running = False
        self._ready = threading.Event()
        self._sampler = _Worker(lambda stop: self._sample(stop, interval_s))
        self._flusher = _Worker(self._flush)
        if not self._ready.wait(HANG_S):
            say("The NVIDIA driver is slow to answer. Readings begin when it does.")

    def command_starts(self) -> None:
        self._state("start", pid=os.getpid())
        self._state("announces", messages=self._alarms.notifier.announced if self._alarms else [])
        self._running = True
        threading.Thread(target=self._follow_processes, daemon=True).start()

    def command_ended(self, exit_code: int, stopped: str | None) -> None:
        self._running = False
        self._state("end", exit_code=exit_code, **({"stopped": stopped} if stopped else {}))

    def close(self) -> None:
        self._sampler.stop()
        self._flusher.stop()

    def leave_unsent_to_server(self) -> None:
        """Takes back the promise of any message that has not been delivered by now."""
        if self._alarms:
            notifier = self._alarms.notifier
            self._state("announces", messages=[] if notifier.sending else notifier.announced)
            self._job_file.flush()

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
            for path in files_written({"job": [os.getpid()]})["job"]:
                if path.parent != self.files.folder and is_wanted([path.name]):
                    with suppress(OSError):
                        found.add((path.name, path.stat().st_ino))
            if new := sorted(found - stated):
                stated |= found
                self._state("writes", files=new)
            # One look may catch a program that is only starting, such as another rank's recorder.
            earlier, busy = busy, busy_strangers(self._job_mark) if self.rapl.zones else set()
            if earlier & busy:
                self._state("gpu", host=socket.gethostname(), gpu="cpu", sharing="shared")
            time.sleep(pause_s := min(2 * pause_s, LAST_LOOK_S))

    def _sample(self, stop: threading.Event, interval_s: float) -> None:
        try:
            with closing(NvmlSource(say)) as source:
                self._sample_source(source, stop, interval_s)
        except GpuError as error:
            self.gpu_error = str(error)
        finally:
            self._ready.set()

    def _sample_source(self, source: NvmlSource, stop: threading.Event, interval_s: float) -> None:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        named = None if listed is None else source.named_by(listed)
        job_gpus = RecordedGpus(source, self.files.identity.id, self._job_mark, named)
        if named is not None and not self._has_command:  # with no process to follow, it decides
            source.gpus = [gpu for gpu in source.gpus if gpu.index in named]
            if not source.gpus:
                raise GpuError(
                    f"CUDA_VISIBLE_DEVICES={listed!r} names no GPU of this host. "
                    "Set it to indices or UUIDs from nvidia-smi -L, or unset it."
                )
        ids = {gpu.index: gpu.uuid or str(gpu.index) for gpu in source.gpus}
        mig = {gpu.index for gpu in source.gpus if gpu.mig}
        for readings, full in sample(source, stop, interval_s):
            self._gpu_csv.write(readings)
            if full and self._has_command:
                job_gpus.check(readings)
                used, possible = ([ids[i] for i in sorted(each)] for each in job_gpus.use)
                self._state("gpus", used=used, possible=possible)
            for index in mig | job_gpus.shared if full else ():
                sharing = "mig" if index in mig else "shared"
                self._state("gpu", host=socket.gethostname(), gpu=index, sharing=sharing)
            if self._alarms:
                self._alarms.add(readings, job_gpus.use)
            self._ready.set()

    def _flush(self, stop: threading.Event) -> None:
        last = False
        while not last:
            last = stop.wait(FLUSH_INTERVAL_S)
            if self._running:
                self._state("alive")
            self._host_csv.write(self.rapl.read())
            for file in (self._gpu_csv, self._host_csv, self.log):
                file.flush()
            if dropped := self.log.take_dropped_count():
                self._state("dropped", lines=dropped)
            self._job_file.flush()
            if self._alarms and self._running:
                self._alarms.check()
                self._state("announces", messages=self._alarms.notifier.announced)


class _Worker:
    def __init__(self, work: Callable[[threading.Event], None]) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=work, args=[self._stop], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(STOP_WAIT_S)
