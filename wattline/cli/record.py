"""`wattline record`: runs a job and records it."""

import sys
from pathlib import Path

import click

from wattline.cli.options import PATH, notify_options, option, sample_ms_option


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("-o", "--output", type=PATH, help="Folder to write. [default: a new dated one]")
@option("--server", metavar="URL", help="Also stream the run to this dashboard.")
@option("--token", help="That dashboard's token.")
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
) -> None:
    """Run COMMAND, and record its GPUs and output. With none, sample until interrupted."""
    from wattline.recorder.record import record

    interval_s = sample_ms / 1000
    sys.exit(record(command, output, server, token, interval_s, job, notify, notify_on, exit_wait))
