"""`wattline record`: runs a job and records it."""

import sys
from pathlib import Path
from typing import Any

import click

from wattline.cli.options import (
    PATH,
    label,
    notify_options,
    option,
    project_options,
    sample_ms_option,
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("-o", "--output", type=PATH, help="Folder to write. [default: a new dated one]")
@option("--server", metavar="URL", help="Also stream the run to this dashboard.")
@option("--token", help="That dashboard's token.")
@option("--name", type=label, default="", metavar="NAME", help="The run's. [default: the script's]")
@option("--user", type=label, default="", metavar="NAME", help="Whose it is. [default: your login]")
@project_options
@option("--job", metavar="KEY", help="Recorders with this key make one run. [default: the job id]")
@option("--exit-wait", type=click.FloatRange(0, 86_400), default=5.0, metavar="SECONDS",
        help="The longest wait for the summary and the server after the job.")  # fmt: skip
@notify_options
@sample_ms_option
def record(
    command: tuple[str, ...],
    output: Path | None,
    server: str | None,
    token: str | None,
    job: str | None,
    exit_wait: float,
    notify: tuple[str, ...],
    notify_on: tuple[str, ...],
    sample_ms: int,
    **labels: Any,
) -> None:
    """Run COMMAND, and record its GPUs and output. With none, sample until interrupted."""
    from wattline.recorder.labels import RunLabels
    from wattline.recorder.record import record

    options = sample_ms / 1000, job, notify, notify_on, exit_wait, RunLabels(**labels)
    sys.exit(record(command, output, server, token, *options))
