"""What a lab server costs: sampling with many processes, and the Usage page after a busy year."""

import random
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

import psutil

from benchmarks.inputs import Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, in_turns
from tests.live.lab import list_processes
from tests.recorder import stand_in
from tests.server.callbacks import callbacks, fire, reads
from tests.server.clients import Remote, ok
from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob, JobRecord, UsageKey, UsageTotals

GPUS, PROCESSES, USERS = 8, 50, 20
WARM_UP_S, SECONDS = 5, 30
ROUNDS = 25
YEAR_S = 365 * 86_400


def sampling(inputs: Inputs) -> Iterator[Row]:
    """Measures the whole server process. The stand-in's reading of its scenario is included."""
    with inputs.scratch() as folder, ExitStack() as stack:
        gpus = stand_in.StandIn(stand_in.build("cc", folder, "-O2"), folder / "scenario")
        workers = [
            stack.enter_context(subprocess.Popen(["sleep", "600"])) for _ in range(PROCESSES)
        ]
        for worker in workers:
            stack.callback(worker.kill)
        gpus.set("count", GPUS)
        for index in range(GPUS):
            list_processes(gpus, index, *(worker.pid for worker in workers[index::GPUS]))
        server = stack.enter_context(serving(folder / "data", "--live", env=gpus.environment()))
        process = psutil.Process(server.process.pid)
        time.sleep(WARM_UP_S)
        before_s = sum(process.cpu_times()[:2])
        time.sleep(SECONDS)
        share = (sum(process.cpu_times()[:2]) - before_s) / SECONDS
        assert len(ok(Remote(server.origin).get("/api/jobs"))) == PROCESSES
    work = f"`wattline --live`, {GPUS} GPUs at 10 Hz with {PROCESSES} jobs"
    yield Row(work, f"{share:.1%} of a core", target="< 3%", met=share < 0.03)


def usage_page(inputs: Inputs) -> Iterator[Row]:
    with _after_a_year(inputs, 20_000) as many, _after_a_year(inputs, 200) as few:
        many_s, few_s = in_turns(ROUNDS, lambda: _page_s(many), lambda: _page_s(few))
    yield compared("The Usage page on the server, a year of 20,000 jobs", many_s, "200", few_s, 2)


@contextmanager
def _after_a_year(inputs: Inputs, count: int) -> Iterator[Remote]:
    chance, jobs = random.Random(0), []
    usage: dict[UsageKey, UsageTotals] = {}
    seconds = GPUS * YEAR_S / count / 2
    for number in range(count):
        user, gpu = f"user-{chance.randrange(USERS)}", chance.randrange(GPUS)
        end_s = time.time() - chance.uniform(0, YEAR_S)
        origin = JobOrigin(str(number), number, user=user, command="python train.py")
        jobs.append(HostJob(str(number), origin, end_s - seconds, end_s, end_s, gpus=[gpu]))
        key = UsageKey(f"{datetime.fromtimestamp(end_s):%Y-%m}", gpu, "job", user)
        usage.setdefault(key, UsageTotals()).add(UsageTotals(seconds, seconds, 250 * seconds))
    with inputs.scratch() as folder:
        (state := folder / "state" / "live" / socket.gethostname()).mkdir(parents=True)
        JobRecord(state).save(jobs, usage)
        with serving(folder) as server:
            yield Remote(server.origin)


def _page_s(client: Remote) -> float:
    (route,) = (callback for callback in callbacks(client) if "address" in reads(callback))
    since_s = time.perf_counter()
    page = ok(fire(client, route, {"address": {"path": "usage"}, "query": ""}))
    elapsed_s = time.perf_counter() - since_s
    assert "user-0" in str(page)
    return elapsed_s
