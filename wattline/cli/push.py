"""`wattline push`: sends files to a dashboard."""

from pathlib import Path
from typing import IO

import click

from wattline.cli.options import PATH, option, plain_errors, project_options


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@option("--server", metavar="URL", required=True, help="The dashboard to send them to.")
@option("--token", help="That dashboard's token.")
@click.option("--token-file", type=click.File(errors="replace"), help="A file with the token.")
@project_options
def push(
    paths: tuple[Path, ...],
    server: str,
    token: str | None,
    token_file: IO[str] | None,
    project: str,
    tags: tuple[str, ...],
) -> None:
    """Send files to a dashboard as one run, or complete a streamed one. Print its link."""
    from wattline.recorder.client import ServerApi, ServerError, push

    with plain_errors(ServerError):
        api = ServerApi(server, token_file.read() if token_file else token)
        click.echo(push(api, paths, project, tags))
