"""The Config and data tab: configurations, with their differences first, and dataset sizes."""

import json
from typing import Any

from dash import html

from wattline.analysis.units import DASH, counted
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, hint, table
from wattline.data_loaders.tables import Fact
from wattline.reports.compare import config_differences
from wattline.reports.report_text import dataset_figures

MAX_COLUMNS = 8
MAX_KEYS = 150
MAX_VALUE_CHARS = 400
MAX_DATASETS = 100


def config_tab(shown: RunInView) -> list[Node]:
    facts = [
        (source.name, fact) for source in shown.timeline.sources for fact in source.parsed.facts
    ]
    configs = [(name, fact) for name, fact in facts if fact.kind == "config"]
    datasets = [fact for _, fact in facts if fact.kind == "dataset"]
    # Only configurations with the same title are compared.
    families: dict[str, list[tuple[str, Fact]]] = {}
    for name, fact in configs:
        families.setdefault(fact.text, []).append((name, fact))
    differences = [part for family in families.values() for part in _differences(family)]
    settings = [_settings(family, opened=len(families) == 1) for family in families.values()]
    listed = [html.H2("Configuration"), *settings[:MAX_DATASETS]] if settings else []
    return [*differences, *_datasets(datasets), *listed]


def config_value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_CHARS else text[:MAX_VALUE_CHARS] + "…"


def _place(name: str, fact: Fact) -> str:
    return f"{name}, line {fact.line:,}"


def _differences(family: list[tuple[str, Fact]]) -> list[Node]:
    keys = config_differences([fact.values for _, fact in family])
    if not keys:
        return []
    listed = family[:MAX_COLUMNS]

    def cell(fact: Fact, key: str) -> Node:
        return html.Code(config_value(fact.values[key])) if key in fact.values else DASH

    rows = [[key, *(cell(fact, key) for _, fact in listed)] for key in keys[:MAX_KEYS]]
    header = ["Setting", *(_place(name, fact) for name, fact in listed)]
    cut = len(family) > MAX_COLUMNS or len(keys) > MAX_KEYS
    title = html.H2(f"What differs between the {len(family):,} configurations")
    rest = hint("Not all differences fit here. The JSON report under Export has them all.")
    return [title, table("Differences", header, rows, len(header)), rest if cut else None]


def _settings(family: list[tuple[str, Fact]], opened: bool) -> Node:
    name, first = family[0]
    differing = set(config_differences([fact.values for _, fact in family]))
    common = {key: value for key, value in first.values.items() if key not in differing}
    scope = "the same in each" if len(family) > 1 else _place(name, first)
    summary = html.Summary(
        f"{first.text or 'Settings'}: {counted(len(common), 'setting')}, {scope}"
    )
    # One block of text: a component for each of a thousand settings would slow the page.
    lines = "\n".join(f"{key} = {config_value(value)}" for key, value in common.items())
    return html.Details([summary, html.Pre(lines, className="settings")], open=opened)


def _datasets(datasets: list[Fact]) -> list[Node]:
    rows = [
        [it.values["language"] or DASH, html.Code(it.text), *dataset_figures(it.values)]
        for it in datasets[:MAX_DATASETS]
    ]
    header = ["Language", "Dataset", "Dictionary", "Sentences", "Tokens", "Unknown words"]
    return [html.H2("Datasets"), table("Datasets", header, rows, 2)] if rows else []
