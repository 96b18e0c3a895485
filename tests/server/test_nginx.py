"""Behind a real nginx, set up as docs/deployment.md says."""

import os
import re

import pytest

from tests.server.callbacks import act
from tests.server.clients import TOKEN, Remote, energy_j, ok, upload
from tests.server.programs import listening
from tests.serving import ROOT, free_port, started
from tests.store.logs import power_csv

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    server { listen 127.0.0.1:%d; %s }
}
"""


@pytest.fixture(params=["keeps the prefix", "strips the prefix"])
def base(request, program, tmp_path):
    nginx, port, upstream = program("nginx"), free_port(), free_port()
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    url = f"http://127.0.0.1:{port}/wattline"
    if request.param == "keeps the prefix":
        location, option = location.replace(":8050;", f":{upstream};"), ("--prefix", "/wattline")
    else:  # and, as nginx does by default, says nothing of the visitor
        location = re.sub(r"proxy_set_header .*", "", location.replace(":8050;", f":{upstream}/;"))
        option = ("--public-url", url)
    (tmp_path / "nginx.conf").write_text(CONFIGURATION % (port, location))
    with (
        started(tmp_path / "data", "--port", upstream, "--token", TOKEN, *option),
        listening([nginx, "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"], port),
    ):
        yield url


def test_a_big_upload_and_a_share_link_under_a_prefix(base):
    owner, holder, origin = Remote(base), Remote(base), base.removesuffix("/wattline")
    assert owner.get("/").status_code == 401
    page = owner.get(f"/?token={TOKEN}")
    assert (page.status_code, page.url) == (200, f"{base}/")
    linked = re.findall(r'(?:src|href)="(/[^"]+)"', page.text)
    assert linked and all(Remote(origin).get(path).status_code == 200 for path in linked)

    owner.session.headers["Origin"] = origin
    files = {"logs/power 100%.csv": power_csv(), "big.dat": os.urandom(40 * 2**20)}
    run_id = upload(owner, {path.replace("%", "%25"): data for path, data in files.items()})
    assert ok(owner.get("/api/runs"))[0]["url"] == f"{base}/runs/{run_id}"

    link = act(owner, "share", runs=run_id, query="x=clock", files="1")["copy"]
    assert re.fullmatch(rf"{base}/s/\w{{32}}\?x=clock", link)
    assert holder.get(link.removeprefix(base)).status_code == 200
    assert holder.get("/_dash-layout").status_code == 200
    assert energy_j(holder, run_id) == 1000
    assert holder.get(f"/api/runs/{run_id}/files/big.dat").data == files["big.dat"]
    assert holder.get("/api/runs").status_code == 403
