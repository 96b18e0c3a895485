"""A run's configuration, as one flat mapping."""

from typing import Any

from wattline.analysis.files.source import Source
from wattline.analysis.scores.settings import comparable
from wattline.analysis.timeline import Timeline
from wattline.data_loaders.formats.config_file import CONFIG_FORMATS
from wattline.recorder.files import HYDRA_CONFIG
from wattline.recorder.masking import mask


def run_config(timeline: Timeline) -> dict[str, Any]:
    """Merge the run's configurations. A file wins over a log's dumps, and a later dump wins.

    The settings in the run's name fill in what the files do not state, and a layout's win.
    """
    config: dict[str, Any] = {}
    for source in sorted(timeline.sources, key=_authority):
        dumps = [fact.values for fact in source.parsed.facts if fact.kind == "config"]
        stated = {key: value for dump in dumps for key, value in dump.items()}
        # A dump's `lr` repeats the file's `optimizer.lr`.
        nested = {(key.rpartition(".")[2], comparable(stated[key])) for key in stated if "." in key}
        config = {k: v for k, v in config.items() if (k, comparable(v)) not in nested} | stated
    named = mask(dict(timeline.adjustments.name_settings))
    if not config or timeline.adjustments.laid_out:
        return config | named
    keys = {key.rpartition(".")[2].lower() for key in config}
    values = set(map(comparable, config.values()))
    # `lr0.1` may be the file's `learning_rate`. Many settings are 0 or 1, but a seed is no other.
    unnamed = {key: it for key, it in named.items() if key.rpartition(".")[2].lower() not in keys}
    kept = () if "seed" in " ".join(keys) else ("seed",)
    lacking = {k: v for k, v in unnamed.items() if comparable(v) not in values or k in kept}
    return config | lacking if set(lacking) - {"variant", "repetition"} else config


def _authority(source: Source) -> int:
    """Return a sort key that puts last the file whose settings should win."""
    if tuple(source.name.split("/")[-2:]) == HYDRA_CONFIG:
        return 3
    return 2 if source.parsed.info.format in CONFIG_FORMATS else int("tfevents" in source.name)
