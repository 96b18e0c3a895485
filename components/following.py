"""What a page needs to follow a growing run: a route to poll, and patches for its chart."""

import time
from base64 import b64decode
from typing import Any

import numpy as np
from dash import Dash, Patch
from flask import Response, jsonify

from wattline.analysis.units import format_duration
from wattline.components.chart.figure import Json
from wattline.components.chart.rows import row_titles
from wattline.server.access import LIVE_ID, open_run
from wattline.server.site import current_site
from wattline.store.cache.tables import cache_key
from wattline.store.library import OpenedRun

STALLED_S = 15  # a recorder gives a sign of life every 10 s
POINT_ARRAYS = ("x", "y", "customdata")  # the parts of a trace that have a value for each point
POINTS_PER_OPERATION = 5  # one operation of a patch takes as many bytes as this many points


def pulse(run_id: str) -> Response:
    """Tells assets/live.js the run's revision and outline, so it knows which panels are stale."""
    opened = open_run(run_id, recent=True)
    # The time is in the key because a run falls silent, and jobs end, without a new revision.
    key = "outline", run_id, opened.revision, int(time.time())
    silent_s = time.time() - opened.updated_at
    return jsonify(
        revision=opened.revision,
        outline=current_site().library.view_cache.shared(key, lambda: _outline(run_id, opened)),
        drawable=bool(opened.timeline.groups),
        growing=opened.run.growing,
        silence=format_duration(silent_s // 5 * 5) if silent_s > STALLED_S else None,
    )


def _outline(run_id: str, opened: OpenedRun) -> str:
    """Returns a key that changes with the run's files, status, GPUs and series, not its rows."""
    timeline = opened.timeline
    host = current_site().host if run_id == LIVE_ID else None
    return cache_key(
        host.outline() if host else opened.run,
        None if host else timeline.status(),
        list(row_titles(timeline)),
        [gpu.id for gpu in timeline.all_gpus],
        [(group.shaded, len(group.placements)) for group in timeline.groups],
    )


def with_lists(figure: Json) -> Json:
    """Returns the figure with its points as lists, because a Patch cannot extend base64 arrays."""

    def listed(packed: Json) -> list[float | None]:
        values = np.frombuffer(b64decode(packed["bdata"]))
        return list(np.where(np.isnan(values), None, values))  # type: ignore[call-overload]

    traces = [
        trace | {name: listed(trace[name]) for name in POINT_ARRAYS if trace.get(name)}
        for trace in figure["data"]
    ]
    return figure | {"data": traces}


def figure_patch(new: Json, held: Json) -> Patch:
    """Returns the Patch that turns `with_lists(held)`, in a browser, into `with_lists(new)`."""
    patch = Patch()
    _patch_parts(patch, with_lists(new), with_lists(held))
    return patch


def _patch_parts(patch: Patch, new: Json, held: Json) -> None:
    for name in held.keys() - new.keys():
        del patch[name]
    for name, value in new.items():
        before = held.get(name)
        if value == before and name in held:
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            _patch_parts(patch[name], value, before)
        elif name in ("data", "shapes", "rows") and before and len(value) == len(before):
            for number, (part, held_part) in enumerate(zip(value, before, strict=True)):
                _patch_parts(patch[name][number], part, held_part)
        elif name in POINT_ARRAYS and isinstance(value, list) and before:
            _patch_points(patch[name], value, before, _dropped_points(new["x"], held["x"]))
        else:
            patch[name] = value


def _dropped_points(new_x: list[Any], held_x: list[Any]) -> int:
    """Returns how many points have scrolled out of view, going by where the middle one was."""
    middle = len(new_x) // 2
    later = held_x[middle:]
    return later.index(new_x[middle]) if new_x and new_x[middle] in later else 0


def _patch_points(patch: Patch, new: list[Any], held: list[Any], dropped: int) -> None:
    """Drops the oldest points, corrects those that have changed, and appends the newest."""
    kept = held[dropped:]
    changed = [at for at, (a, b) in enumerate(zip(new, kept, strict=False)) if a != b]
    deleted = [0] * dropped + [len(new)] * (len(kept) - len(new))
    if (len(deleted) + len(changed)) * POINTS_PER_OPERATION > len(new):
        patch.clear()
        deleted, changed, kept = [], [], []
    for at in deleted:
        del patch[at]
    for at in changed:
        patch[at] = new[at]
    patch.extend(new[len(kept) :])


def register(app: Dash) -> None:
    app.server.add_url_rule("/api/runs/<run_id>/_pulse", view_func=pulse)
