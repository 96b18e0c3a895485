"""The route that a live run's page polls, to learn which panels it must draw again."""

import time

from flask import Flask, Response, jsonify

from wattline.analysis.status import find_status
from wattline.components.chart.rows import row_titles
from wattline.server.access import LIVE_ID, open_run
from wattline.server.site import current_site
from wattline.store.cache import cache_key


def pulse(run_id: str) -> Response:
    opened = open_run(run_id)
    timeline = opened.timeline
    host = current_site().host if run_id == LIVE_ID else None
    outline = (
        host.outline() if host else opened.run,
        None if host else find_status(timeline.sources),
        list(row_titles(timeline)),
        [gpu.id for gpu in timeline.all_gpus],
        [(group.shaded, len(group.placements)) for group in timeline.groups],
    )
    return jsonify(
        revision=opened.revision,
        shape=cache_key(*outline),
        drawable=bool(timeline.groups),
        growing=opened.run.growing,
        silent_s=time.time() - opened.updated_at,
    )


def install(server: Flask) -> None:
    server.add_url_rule("/api/runs/<run_id>/_pulse", view_func=pulse)
