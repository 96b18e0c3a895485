"""`wattline explain`: prints how the lines of a log are read."""

from pathlib import Path

import click

from wattline.cli.options import plain_errors, reading_options
from wattline.store.options.given import Answers


@click.command()
@click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--yaml", "as_yaml", is_flag=True, help="Print it as a mapping, for --mapping.")
@reading_options
def explain(log: Path, as_yaml: bool, answers: Answers) -> None:
    """Show each kind of line in a LOG or a table, and how its numbers are read."""
    from wattline.data_loaders.mapping.yaml_form import full_mapping, to_yaml
    from wattline.reports.explanation import explanation
    from wattline.store.paths.one_run import read_sources, refuse_unused, uses_of

    with plain_errors(), read_sources([log], answers) as sources:
        source, *others = sources
        reading = source.parsed.reading
        if others:
            raise click.ClickException(f"{log.name} holds several files. Explain one of them.")
        if source.error and not (reading and any(line.numbers for line in reading.lines)):
            raise click.ClickException(source.error)
        refuse_unused(answers.by_glob, uses_of(sources))
        if not as_yaml:
            click.echo("\n".join(explanation(source)))
        elif reading:  # as bytes, so that the file is UTF-8 whatever the terminal is
            click.echo(to_yaml(full_mapping(reading), reading).encode(), nl=False)
        else:
            raise click.ClickException(f"{log.name} has no metrics to map. Use --set for it.")
