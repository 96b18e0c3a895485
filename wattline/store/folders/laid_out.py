"""Forms runs as a layout says. Only the files that no layout covers are left to the rule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import get_args

from wattline.analysis.scores.settings import comparable, natural_order
from wattline.store.folders.classify import READINGS, FileFacts, Role
from wattline.store.folders.rule import FoundRun, common_folder, guess_runs
from wattline.store.options.layout import Layout, settings_of

_Settings = frozenset[tuple[str, str]]


def plan_runs(facts: Mapping[str, FileFacts], layouts: Mapping[str, Layout]) -> list[FoundRun]:
    """Return the runs that a folder's files form, in the order of their names.

    It opens no file: `facts` has what `classify` said of each, by its path in the folder.
    `layouts` are by the folder that they describe, which is empty or ends in a slash.
    """
    runs, left = list[FoundRun](), dict(facts)
    for folder in sorted(layouts, key=len, reverse=True):
        inside = {name: left.pop(name) for name in list(left) if name.startswith(folder)}
        runs += _laid_out(inside, folder, layouts[folder])
    return sorted([*runs, *guess_runs(left)], key=lambda run: natural_order(run.name))


def _laid_out(facts: Mapping[str, FileFacts], top: str, layout: Layout) -> Iterator[FoundRun]:
    """Files with the same settings are one run.

    A configuration or a GPU log with only some of a run's settings, as `{model}/gpu.csv` beside
    `{model}/{seed}.log`, serves each run that has those.
    """
    files: dict[_Settings, list[str]] = defaultdict(list)
    in_order: dict[_Settings, dict[str, str]] = {}
    logs_first = sorted(facts, key=lambda it: (get_args(Role).index(facts[it].role), it))
    for name in logs_first:
        settings = settings_of(name.removeprefix(top), layout)
        if settings is not None and facts[name].role != "other":
            files[key := frozenset(settings.items())].append(name)
            in_order.setdefault(key, settings)
    roles = {key: {facts[name].role for name in names} for key, names in files.items()}
    sizes = sorted(set(map(len, files)))

    def above(key: _Settings) -> list[_Settings]:
        parts = (frozenset(it) for n in sizes if n < len(key) for it in combinations(key, n))
        return [it for it in parts if it in files and "training" not in roles[it]]

    served = {key: above(key) for key in files if roles[key] != {"config"}}
    serving = set[_Settings]().union(*served.values())
    for key in served.keys() - serving:
        outer = sorted(name for it in served[key] for name in files[it])
        own = files[key] + [name for name in outer if facts[name].role == "config"]
        shared = [name for name in outer if facts[name].role in READINGS - roles[key]]
        run_name = (top + "/".join(in_order[key].values())).rstrip("/")
        folder = common_folder([run_name, *(name.rpartition("/")[0] for name in files[key])])
        stated = {setting: comparable(text) for setting, text in in_order[key].items()}
        yield FoundRun(run_name, folder, own, shared, stated, layout)
