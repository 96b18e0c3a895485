"""Finds the jobs that clearly carry on another's training, as after a resubmission."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from wattline.analysis.scores.settings import defining
from wattline.recorder.folder import JOB
from wattline.store.folders import names
from wattline.store.folders.keys import Key, KeyedFile


def resumed_runs(runs: Mapping[Key, Sequence[KeyedFile]]) -> Iterator[tuple[Key, Key]]:
    """Yield each run that resumes another, and the run with which that training began.

    Runs are one training if they have the same settings and the same place, one starts afresh,
    and the rest each start at another step. Their place is where they save checkpoints, or the
    `-o` of `wattline record`, which gives a relaunch into `out` the folder `out-2`.
    Forks of one checkpoint save in places of their own, so they stay apart.
    """
    recordings = {it.directory for files in runs.values() for it in files if it.base == JOB}
    families: dict[object, list[tuple[float, Key]]] = defaultdict(list)
    is_late = any(it.facts.first_step for files in runs.values() for it in files)
    for key, files in runs.items() if is_late else ():
        starts = [it.facts.first_step or 0 for it in files if it.facts.has_metrics]
        wanted = {re.sub(r"-\d+$", "", it.directory) for it in files if it.base == JOB} & recordings
        named = defining(names.settings_in(min(wanted).split("/") if wanted else key))
        settings = named.union(*(it.facts.settings for it in files))
        for place in wanted.union(*(it.facts.checkpoints for it in files)) if starts else ():
            families[place, settings].append((min(starts), key))
    for family in map(sorted, families.values()):
        if not family[0][0] and all(one[0] < other[0] for one, other in pairwise(family)):
            yield from ((key, family[0][1]) for _, key in family[1:])
