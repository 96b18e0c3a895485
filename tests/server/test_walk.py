"""Every route and every Dash callback, as owner, link holder and stranger.

Both lists come from the app, so that what is added later is walked too.
"""

import gzip
import itertools
import re
from dataclasses import dataclass

import pytest
from flask.testing import FlaskClient

from tests.server.callbacks import callbacks, fire, reads
from tests.server.clients import KEY, TOKEN, begin, upload
from tests.store.logs import power_csv, train_log
from wattline.components.actions import ACTIONS
from wattline.components.dashboard import create_dashboard
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.answers import LogAnswers
from wattline.store.state.links import Link

PRIVATE = "confidential"  # in the name, the file and the series of the run that is not shared
PUBLIC_ROUTES = ("/healthz", "/assets/", "/_dash-component-suites/", "/_favicon.ico")
OWNERS_PAGES = ("/live", "/usage", "/compare", "/formats")
RUN_STORES = ("run-id", "compare-ids")


@dataclass
class World:
    site: Site
    owner: FlaskClient
    holder: FlaskClient
    stranger: FlaskClient
    shared: str
    private: str
    link: Link
    private_link: Link
    upload: str

    def stored(self):
        data_dir = self.site.settings.data_dir
        paths = [*data_dir.glob("runs/**/*"), *data_dir.glob("state/**/*")]
        return {p: p.read_bytes() for p in paths if p.is_file() and not p.name.endswith("lock")}

    def assert_nothing_leaks(self, response):
        for secret in (PRIVATE, self.private, self.private_link.secret, TOKEN):
            assert secret.encode() not in response.data, response.request.path


@pytest.fixture
def world(tmp_path):
    server = create_dashboard(Site(Settings(data_dir=tmp_path, token=TOKEN, simulate=True))).server
    site = server.extensions["wattline"]
    owner, holder, stranger = (server.test_client() for _ in range(3))
    owner.get(f"/?token={TOKEN}")
    shared = upload(owner, {"power.csv": power_csv(), "train.log": train_log()}, name="Shared")
    files = {f"{PRIVATE}.csv": power_csv(), "log": train_log().replace(b"loss", PRIVATE.encode())}
    private = upload(owner, files, name=PRIVATE)
    LogAnswers(site.library, private, "log").change_resets("resume")
    for run_id in (shared, private):
        site.library.open(run_id)
    link, private_link = (
        site.links.create(ids, "", None, files=True) for ids in ([shared], [shared, private])
    )
    assert holder.get(f"/s/{link.secret}").status_code == 200
    upload_id = begin(owner).rpartition("/")[2]
    return World(site, owner, holder, stranger, shared, private, link, private_link, upload_id)


def routes(world, run_id):
    """The method and path of each route but the callbacks', with those that destroy last."""
    values = {
        "run_id": run_id,
        "upload_id": world.upload,
        "format_id": world.site.library.runs.formats.in_use()[0].id,
        "path": "power.csv",
        "table": "samples",
        "file_format": "csv",
        "filename": "style.css",
        "package_name": "dash",
        "fingerprinted_path": "dcc/dash_core_components.js",
    }
    found = [
        (method, re.sub(r"<(?:[^>]*:)?(\w+)>", lambda name: values[name[1]], rule.rule))
        for rule in world.owner.application.url_map.iter_rules()
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
        if rule.rule not in ("/_dash-update-component", "/login", "/logout", "/<path:path>")
    ]
    found += [("GET", page) for page in (*OWNERS_PAGES, f"/runs/{run_id}")]
    return sorted(found, key=lambda route: route[0] == "DELETE")


def ask(client, method, path):
    return client.open(f"{path}?offset=0", method=method, json={"key": KEY}, buffered=True)


def test_the_owner_reaches_every_route(world):
    for method, path in routes(world, world.shared):
        status = ask(world.owner, method, path).status_code
        assert status not in (401, 403) and status < 500, path


def test_a_stranger_reaches_only_health_and_static_files(world):
    before = world.stored()
    for method, path in routes(world, world.shared):
        expected = 200 if path.startswith(PUBLIC_ROUTES) else 401
        assert ask(world.stranger, method, path).status_code == expected, path
    assert world.stored() == before


def test_a_link_holder_reads_only_that_run_s_routes(world):
    before = world.stored()
    allowed = (*PUBLIC_ROUTES, "/_dash-layout", "/_dash-dependencies", f"/api/runs/{world.shared}/")
    for run_id in (world.shared, world.private, "live"):
        for method, path in routes(world, run_id):
            response = ask(world.holder, method, path)
            if method == "GET" and path.startswith(allowed):
                assert response.status_code == 200, path
                world.assert_nothing_leaks(response)
            else:
                assert response.status_code in (401, 403), path
    assert world.stored() == before


def call(client, callback, run_ids, **more):
    values = {
        "run-id": run_ids[-1],
        "compare-ids": run_ids,
        "shared-ids": run_ids,
        "editable": True,
        "query": "",
        "address": {"path": f"runs/{run_ids[-1]}"},
        "action": {"name": "rename", "fields": {"run": run_ids, "name": ["New"]}},
        "screen": {"width": 800},
    }
    return fire(client, callback, values | more)


def test_every_callback_answers_the_owner_and_no_stranger(world):
    assert len(callbacks(world.owner)) >= 10
    for callback in callbacks(world.owner):
        assert call(world.stranger, callback, [world.shared]).status_code == 401
        response = call(world.owner, callback, [world.shared, world.private])
        assert response.status_code in (200, 204), callback["output"]


def test_callbacks_show_a_link_holder_the_linked_runs_alone(world):
    linked = [upload(world.owner, {"power.csv": power_csv(), "log": train_log()}), world.shared]
    world.holder.get(f"/s/{world.site.links.create(linked, '', None).secret}")
    before = world.stored()
    shown = "".join(call(world.holder, c, linked).text for c in callbacks(world.owner))
    tabs = sorted(set(re.findall(r"\btab\W+(\w+)", shown)))
    assert {"files", "notes"} <= set(tabs)
    queries = ["", f"run={world.private}&deleted={world.private}", *(f"tab={tab}" for tab in tabs)]
    for callback in callbacks(world.owner):
        for run_ids in ([world.private] * 2, [world.shared, world.private], [world.shared, "live"]):
            assert call(world.holder, callback, run_ids).status_code == 403, callback["output"]
        for query in queries if reads(callback) & set(RUN_STORES) else []:
            response = call(world.holder, callback, linked, query=query)
            assert response.status_code in (200, 204), callback["output"]
            assert b"data-action" not in response.data, "a control that edits is offered"
            if world.private not in query:
                world.assert_nothing_leaks(response)
            assert PRIVATE.encode() not in response.data
    assert world.stored() == before


def test_a_link_holder_is_drawn_only_the_link_s_page(world):
    (page,) = (callback for callback in callbacks(world.owner) if "address" in reads(callback))

    def drawn(path):
        return call(world.holder, page, [world.shared], address={"path": path})

    assert world.shared in drawn(f"s/{world.link.secret}").text
    for path in ("", "live", "usage", "compare", f"runs/{world.private}"):
        assert drawn(path).status_code == 403
    world.assert_nothing_leaks(drawn(f"s/{world.private_link.secret}"))
    world.site.links.revoke(world.link.secret)
    assert drawn(f"s/{world.link.secret}").status_code == 401


def test_a_link_holder_can_take_no_action(world):
    before, acting = (
        world.stored(),
        [each for each in callbacks(world.owner) if "action" in reads(each)],
    )
    fields = {"run": [world.shared], "runs": [world.shared], "secret": [world.link.secret]}
    assert acting and ACTIONS
    for callback, name in itertools.product(acting, ACTIONS):
        action = {"name": name, "fields": fields}
        assert call(world.holder, callback, [world.shared], action=action).status_code == 403
    assert world.stored() == before


def test_static_files_are_compressed_and_cached(world):
    paths = re.findall(r'(?:src|href)="(/[^"]+\.(?:js|css)[^"]*)"', world.owner.get("/").text)
    assert len(paths) > 5
    for path in paths:
        first = world.stranger.get(path, headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(first.data) == world.stranger.get(path).data
        assert first.cache_control.max_age == 365 * 86_400, path
