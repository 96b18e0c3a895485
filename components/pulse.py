"""The route that a live run's page polls, to learn which panels it must draw again."""

import time

from flask import Flask, Response, jsonify

from wattline.analysis.job.status import find_status
from wattline.components.chart.rows import row_titles
from wattline.server.access import LIVE_ID, open_run
from wattline.server.site import current_site
from wattline.store.cache import cache_key
from wattline.store.library import OpenedRun
from wattline.store.recent import Recent

_outlines: Recent[str] = Recent(64)


def pulse(run_id: str) -> Response:
    opened = open_run(run_id, recent=True)
    # A run falls silent, and a host's jobs change, with no new revision.
    key = run_id, opened.revision, int(time.time())
    return jsonify(
        revision=opened.revision,
        outline=_outlines.remember(key, lambda: _outline(run_id, opened)),
        drawable=bool(opened.timeline.groups),
        growing=opened.run.growing,
        silent_s=time.time() - opened.updated_at,
    )


def _outline(run_id: str, opened: OpenedRun) -> str:
    timeline = opened.timeline
    host = current_site().host if run_id == LIVE_ID else None
    return cache_key(
        host.outline() if host else opened.run,
        None if host else find_status(timeline.sources),
        list(row_titles(timeline)),
        [gpu.id for gpu in timeline.all_gpus],
        [(group.shaded, len(group.placements)) for group in timeline.groups],
    )


def install(server: Flask) -> None:
    server.add_url_rule("/api/runs/<run_id>/_pulse", view_func=pulse)
