"""`wattline record`: runs a job and records it."""

import sys
from typing import Any

import click

from wattline.cli import options
from wattline.cli.options import PATH, label, option


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("-o", "--output", "directory", type=PATH, help="Where to write. [default: dated]")
@option("--server", metavar="URL", help="Also stream the run to this dashboard.")
@option("--token", help="That dashboard's token.")
@option("--name", type=label, default="", metavar="NAME", help="The run's. [default: the script's]")
@option("--user", type=label, default="", metavar="NAME", help="Whose it is. [default: your login]")
@options.project_options
@option("--job", "job_key", metavar="KEY", help="Joins recorders in a run. [default: the job id]")
@option("--exit-wait", "exit_wait_s", type=click.FloatRange(0, 86_400), default=5.0,
        metavar="SECONDS", help="The longest wait for the summary and the server.")  # fmt: skip
@options.notify_options
@options.sample_ms_option
def record(sample_ms: int, **given: Any) -> None:
    """Run COMMAND, and record its GPUs and output. With none, sample until interrupted."""
    from wattline.recorder.job_file import RunLabels
    from wattline.recorder.record import record

    labels = RunLabels(*map(given.pop, ("name", "project", "tags", "user")))
    sys.exit(record(interval_s=sample_ms / 1000, labels=labels, **given))
