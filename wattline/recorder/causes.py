"""Why a job stopped: which of its errors came first, and what Slurm says."""

import os
import re
import subprocess

SLURM_WAIT_S = 2.0
# Each is a word for the job's status. Slurm's own line calls them all cancelled, and adds a reason.
SLURM_STOPS = {
    "timed out": "TIME LIMIT|Reason=TimeLimit",
    "preempted": r"PREEMPTION|PreemptTime=\d",
    "lost a node": "NODE FAILURE|Reason=NodeDown",
    "requeued": "JOB REQUEUE",
    "cancelled": "",
}
_WORKER_DIED = re.compile(r"failed \(exitcode: |terminated with (?:signal|exit code)")
_CONSEQUENCE = re.compile(
    r"(?i)connection (?:closed|reset)|closed by|broken ?pipe|remote process exited|collective op"
    r"|timed out waiting|communicator was aborted|Dist(?:Backend|Network|Store)Error|Rendezvous"
    r"|SignalException|ChildFailedError|CalledProcessError|CANCELLED AT"
)


def remoteness(error: str) -> int:
    """Rank an error by how far it is from being the job's first. The lowest is shown.

    - 0: it may be the cause, as a KeyError may.
    - 1: a launcher reports a dead worker. If that worker was killed, there is nothing better.
    - 2: it follows from another error, as a rank's lost connection does.
    """
    return 1 if _WORKER_DIED.search(error) else 2 if _CONSEQUENCE.search(error) else 0


def slurm_stop(text: str) -> str:
    """Return the key of SLURM_STOPS for Slurm's words about a job that it has stopped."""
    return next(stop for stop, signs in SLURM_STOPS.items() if re.search(signs, text))


def stop_news(stop: str) -> str:
    """Return words that follow "The job", such as "was cancelled"."""
    return stop if stop in ("timed out", "lost a node") else f"was {stop}"


def ask_slurm() -> str | None:
    """Return why Slurm is stopping this job, or None if it is not.

    Slurm writes the reason only to the job's output file, which a recorder does not see. So this
    asks `scontrol`.
    """
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    try:
        command = ["scontrol", "show", "job", job]
        said = subprocess.check_output(
            command, stderr=subprocess.DEVNULL, timeout=SLURM_WAIT_S, errors="replace"
        )
    except (OSError, subprocess.SubprocessError):
        return None
    # An array's own id also lists its other tasks. Names and comments are the user's text.
    own = next((it for it in said.split("\n\n") if it.startswith(f"JobId={job} ")), "")
    fields = " ".join(re.findall(r"(?m)^ +(?:JobState|Requeue|PreemptEligibleTime)=.*", own))
    if "JobState=COMPLETING" not in fields:
        return None
    requeued = f" Restarts={os.environ.get('SLURM_RESTART_COUNT', 0)} " not in fields
    return slurm_stop(fields + " JOB REQUEUE" * requeued)
