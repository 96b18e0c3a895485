"""The Config and data tab: configurations, with their differences first, and dataset sizes."""

import json
from collections.abc import Sequence
from typing import Any

from dash import html

from wattline.analysis.units import DASH, counted
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, hint, table
from wattline.data_loaders.tables import Fact
from wattline.reports.compare import MAX_RUNS, config_differences
from wattline.reports.figures import DATASET_KEYS, cells, titles

MAX_KEYS = 150
MAX_VALUE_CHARS = 400
MAX_DATASETS = 100


def config_tab(shown: RunInView) -> list[Node]:
    facts = [(it.name, fact) for it in shown.timeline.sources for fact in it.parsed.facts]
    datasets = [fact for _, fact in facts if fact.kind == "dataset"]
    # Only configurations with the same title are compared.
    families: dict[str, list[tuple[str, Fact]]] = {}
    for name, fact in facts:
        if fact.kind == "config":
            families.setdefault(fact.text, []).append((name, fact))
    differences = [part for family in families.values() for part in _differences(family)]
    settings = [_settings(family, opened=len(families) == 1) for family in families.values()]
    listed = [html.H2("Configuration"), *settings[:MAX_DATASETS]] if settings else []
    return [*differences, *_datasets(datasets), *listed]


def _value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_CHARS else text[:MAX_VALUE_CHARS] + "…"


def _place(name: str, fact: Fact) -> str:
    return f"{name}, line {fact.line:,}"


def differences_table(configs: Sequence[tuple[str, dict[str, Any]]]) -> list[Node]:
    """Return a column for each titled configuration, or nothing if they do not differ."""
    if not (keys := config_differences([values for _, values in configs if values])):
        return []
    names, listed = zip(*configs[:MAX_RUNS], strict=True)
    rows = [
        [key, *(html.Code(_value(it[key])) if key in it else DASH for it in listed)]
        for key in keys[:MAX_KEYS]
    ]
    is_cut = len(configs) > MAX_RUNS or len(keys) > MAX_KEYS
    rest = hint("Not all differences fit here. The JSON under Export has them all.")
    return [table("Configuration", ["Setting", *names], rows, len(names) + 1), *[rest] * is_cut]


def _differences(family: list[tuple[str, Fact]]) -> list[Node]:
    listing = differences_table([(_place(name, fact), fact.values) for name, fact in family])
    title = html.H2(f"What differs between the {len(family):,} configurations")
    return [title, *listing] if listing else []


def _settings(family: list[tuple[str, Fact]], opened: bool) -> Node:
    name, first = family[0]
    differing = set(config_differences([fact.values for _, fact in family]))
    common = {key: value for key, value in first.values.items() if key not in differing}
    scope = "the same in each" if len(family) > 1 else _place(name, first)
    title = f"{first.text or 'Settings'}: {counted(len(common), 'setting')}, {scope}"
    # One block of text: a component for each of a thousand settings would slow the page.
    lines = "\n".join(f"{key} = {_value(value)}" for key, value in common.items())
    return html.Details([html.Summary(title), html.Pre(lines, className="settings")], open=opened)


def _datasets(datasets: list[Fact]) -> list[Node]:
    rows = [
        [it.values["language"] or DASH, html.Code(it.text), *cells(it.values, DATASET_KEYS)]
        for it in datasets[:MAX_DATASETS]
    ]
    header = ["Language", "Dataset", *titles(DATASET_KEYS)]
    return [html.H2("Datasets"), table("Datasets", header, rows, 2)] if rows else []
