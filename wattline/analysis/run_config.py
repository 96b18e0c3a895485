"""A run's configuration, as one flat mapping."""

from typing import Any

from wattline.analysis.timeline import Timeline


def run_config(timeline: Timeline) -> dict[str, Any]:
    """Merges the run's configuration dumps. A later one wins."""
    return {
        key: value
        for source in timeline.sources
        for fact in source.parsed.facts
        if fact.kind == "config"
        for key, value in fact.values.items()
    }
