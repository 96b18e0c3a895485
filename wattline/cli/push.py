"""`wattline push`: sends files to a dashboard."""

from pathlib import Path

import click

from wattline.cli.options import PATH, option
from wattline.cli.running import plain_errors


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@option("--server", metavar="URL", required=True, help="The dashboard to send them to.")
@option("--token", help="That dashboard's token.")
def push(paths: tuple[Path, ...], server: str, token: str | None) -> None:
    """Send finished files to a dashboard as one run, and print its link."""
    from wattline.recorder.client import ServerError, push

    with plain_errors():
        try:
            click.echo(push(paths, server, token))
        except ServerError as error:
            raise click.ClickException(str(error)) from error
