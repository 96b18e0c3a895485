"""One run of a tracker's store, and the plain files that stand for it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wattline.data_loaders.tables import Outcome
from wattline.recorder.folder import JOB
from wattline.recorder.job_file import job_line

SLACK_S = 120.0  # between a run's last GPU reading and its end
LATEST_S = 1e10


@dataclass
class TrackedRun:
    name: tuple[str, ...]  # its experiment or project, if it has one, and its own name
    files: dict[str, bytes] = field(default_factory=dict)
    project: str = ""  # MLflow's experiment or W&B's project, unless it is the default one

    def add_config(self, config: Mapping[str, Any]) -> None:
        if config:
            self.files["config.json"] = json.dumps(config, indent=1).encode() + b"\n"

    def add_job(
        self,
        stated_s: tuple[float | None, float | None],
        logged_s: list[float],
        has_readings: bool,
        outcome: Outcome | None,
        exit_code: int | None = None,
    ) -> None:
        """Add the job file, which says when the run ran and how it ended.

        `stated_s` is the tracker's start and end. Each is replaced by the first or last of
        `logged_s` if it lies far from it, as in a run that was closed by hand days later.
        """
        start_s, end_s = (at if at and 0 < at < LATEST_S else None for at in stated_s)
        if logged_s := [at for at in logged_s if 0 <= at < LATEST_S]:
            first_s, last_s = min(logged_s), max(logged_s)
            # GPUs are read all through a run, but a run can work long before it logs a metric.
            slack_s = SLACK_S if has_readings else max(last_s - first_s, 86_400)
            start_s = start_s if start_s and 0 <= first_s - start_s <= slack_s else first_s
            end_s = end_s if end_s and 0 <= end_s - last_s <= slack_s else last_s
        if start_s is not None:
            end = job_line("end", end_s or start_s, exit_code=exit_code, outcome=outcome)
            self.files[JOB] = job_line("start", start_s) + end
