"""`wattline usage`: prints who used the GPUs that `wattline --live` has sampled."""

import json
from pathlib import Path

import click

from wattline.cli.options import PATH, option, plain_errors
from wattline.server.settings import default_data_dir


@click.command()
@click.option("--month", metavar="YYYY-MM", help="Print only this month.")
@click.option("--by", type=click.Choice(["user", "gpu"]), default="user", help="What a row is.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@option("--data-dir", type=PATH, help="The server's data folder. [default: the user's]")
@option("--simulate", is_flag=True, help="Print the simulated usage, not the real one.")
def usage(
    month: str | None, by: str, as_json: bool, as_csv: bool, data_dir: Path | None, simulate: bool
) -> None:
    """Print GPU-hours, kWh, cost and time held idle, month by month."""
    if as_json and as_csv:
        raise click.UsageError("Give either --json or --csv.")
    from wattline.live.jobs.usage import ESTIMATE_NOTE, Usage
    from wattline.reports.terminal import Terminal

    data_dir = data_dir or default_data_dir()
    with plain_errors():
        found = Usage(data_dir, by, simulate)
        rows = found.rows(month)
    if not found.months:
        raise click.ClickException(
            f"{data_dir} has no record of usage that you can read. `wattline --live` keeps one; "
            "give that server's --data-dir, and run this as its user."
        )
    if as_json:
        click.echo(json.dumps(found.as_json(month), indent=2))
    elif as_csv:
        click.echo(found.as_csv(month), nl=False)
    elif rows.empty:
        click.echo(f"Nothing was recorded in {month}. The record has {', '.join(found.months)}.")
    else:
        tables = {each: found.as_text(each) for each in ([month] if month else found.months)}
        lines = [[each, *cells] for each, table in tables.items() for cells in table[1:]]
        title = "Simulated usage" if simulate else "Month"
        Terminal().table([title, *tables[lines[0][0]][0]], lines, 2)
        if rows["estimated_kwh"].any():
            click.echo(ESTIMATE_NOTE)
