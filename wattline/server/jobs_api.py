"""The routes for the host's jobs and usage. Commands can hold secrets, so they are the owner's."""

from flask import Blueprint, Response, jsonify, request

from wattline.live.jobs.usage import Usage
from wattline.server.access import require_owner
from wattline.server.site import current_site
from wattline.store.errors import StoreError

PAGE_JOBS = 1_000

routes = Blueprint("jobs", __name__)


def site_usage(by: str) -> Usage:
    require_owner()
    settings = current_site().settings
    return Usage(settings.data_dir, by, settings.simulate)


@routes.get("/api/jobs")
def list_jobs() -> Response:
    require_owner()
    site, offset = current_site(), request.args.get("offset", "0")
    if not (offset.isdecimal() and len(offset) < 10):
        raise StoreError("The offset must be a whole number, such as 1000.")
    if (host := site.host) is None:
        return jsonify([])
    jobs = host.jobs.running() if not int(offset) else []
    return jsonify(
        [
            {
                "id": job.id,
                "user": job.origin.user,
                "command": job.origin.command,
                "gpus": job.gpus,
                "started_at": job.started_at,
                "ended_at": job.ended_at,
                "energy_j": job.energy_j,
                "run": host.job_runs.run_of(job),
                "estimated": bool(job.shared_gpus),
                "status": {"state": job.state, "exit_code": job.exit_code},
                "slurm_id": job.origin.slurm_id,
                "simulated": site.settings.simulate,
            }
            for job in jobs + host.jobs.ended(PAGE_JOBS, int(offset))
        ]
    )


@routes.get("/api/usage.csv")
def usage_csv() -> Response:
    usage, month = site_usage(request.args.get("by", "user")), request.args.get("month")
    text = usage.as_csv(month)
    name = "-".join(filter(None, ["simulated" * usage.simulated, "usage", month]))
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(text, mimetype="text/csv", headers=headers)
