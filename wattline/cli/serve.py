"""`wattline serve`: runs the dashboard."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

from wattline.cli import options
from wattline.cli.options import PATH, option, plain_errors, size
from wattline.server.settings import Settings, default_data_dir
from wattline.store.options.given import Answers


@click.command()
@click.argument("paths", nargs=-1, type=PATH)
@option("--host", default=Settings.host, help="Address to listen on.")
@option("--port", type=click.IntRange(0, 65535), help="Port; 0 for any. [default: 8050 if free]")
@option("--data-dir", type=PATH, help="Where runs are kept. [default: the user's data folder]")
@option("--token", help="Require this token, even of your own OS user.")
@option("--live", is_flag=True, help="Sample this host's GPUs.")
@option("--simulate", is_flag=True, help="As --live, with simulated GPUs.")
@options.sample_ms_option
@option("--watch", "--logdir", "watch", multiple=True,
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Find the runs under this folder, and follow their logs.")  # fmt: skip
@option("--public-url", help="The address that people open, if behind a proxy.")
@option("--prefix", help="Serve under this path.")
@option("--redis", metavar="URL", help="Share computed views between processes.")
@option("--prometheus", metavar="URL", help="Offer dcgm-exporter's data from this server.")
@option(
    "--max-cache-size", type=size, default="50GiB", help="The most disk space for parsed tables."
)
@options.layout_option
@options.project_options
@options.notify_options
@options.reading_options
def serve(paths: tuple[Path, ...], answers: Answers, **settings: Any) -> None:
    """Serve the dashboard. The PATHS, files or folders, form one run, or with a layout many."""
    if (answers.by_glob or answers.layout) and not (paths or settings["watch"]):
        raise click.UsageError(
            "--set, --mapping and --layout have no effect without a PATH or --watch."
        )
    os.umask(0o077)  # whatever the server writes is for its user alone
    data_dir = settings.pop("data_dir") or default_data_dir()
    with plain_errors(), ThreadPoolExecutor(1) as pool:
        from wattline.server.site import Site

        site = Site(Settings(data_dir=data_dir, answers=answers, **settings))
        # The files are copied and parsed while Dash loads.
        first_page = pool.submit(site.store_command_line_files, paths)
        from wattline.components.dashboard import create_dashboard
        from wattline.server.serving import run_server

        run_server(create_dashboard(site).server, site, first_page.result())
