"""The `wattline` command, with a file for each subcommand.

Each imports its heavy libraries only when it runs, so `record` and `--help` stay light.
"""

import atexit
import gc
import io
import os
import sys

import click

from wattline.cli import compare, explain, push, record, report, runs, serve, usage

GC_THRESHOLD = 50_000


class ServeByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "--help", "-h", "--version")
        return super().parse_args(ctx, args if named else ["serve", *args])


@click.group(
    cls=ServeByDefault,
    commands=[
        serve.serve,
        report.report,
        compare.compare,
        runs.runs,
        explain.explain,
        record.record,
        push.push,
        usage.usage,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="wattline")
@click.pass_context
def main(context: click.Context) -> None:
    """GPU power, memory, loss and AUC on one timeline. With no command, it serves."""
    # Our matrices are small, and NumPy's idle threads would spin on the cores that parsing needs.
    if context.invoked_subcommand != "record":  # whose job would inherit the variable
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and parsing make objects that live on, so frequent collections find little garbage.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # and one more as the process ends would only delay the prompt
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has ± or a file's name
        sys.stdout.reconfigure(errors="replace")
