"""What the viewers of a growing run share, and what each is sent."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.callbacks import act, callbacks, fire, request_body
from tests.server.clients import BEARER, KEY, TOKEN, ok
from wattline.components import following, run_in_view, side_panel, timeline_panel
from wattline.components.chart.figure import packed
from wattline.components.dashboard import create_dashboard
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store import library
from wattline.store.cache.views import ViewCache

POWERS_W = np.random.default_rng(0).uniform(100, 300, 5_000).round(1)


class LiveRun:
    def __init__(self, client, key=KEY):
        self.client, self.rows, self.size = client, 0, 0
        self.id = ok(client.post("/api/streams", json={"key": key}))["id"]
        self.grow(4_000)

    def grow(self, rows):
        new = range(self.rows, self.rows + rows)
        text = "timestamp,power_w\n" * (not self.rows)
        text += "".join(f"{1_750_000_000 + row / 10:.1f},{POWERS_W[row]}\n" for row in new)
        path = f"/api/streams/{self.id}/files/gpu.csv?offset={self.size}"
        self.size, self.rows = ok(self.client.put(path, data=text))["size"], new.stop

    def chart(self, query, held=None, width=1_000):
        (callback,) = (each for each in callbacks(self.client) if each["output"] == "chart.figure")
        values = {"query": query, "run-id": self.id, "revision": {"held": held}}
        values["screen"] = {"width": width}
        answer = ok(fire(self.client, callback, values, "revision"))
        return answer["response"]["chart"]["figure"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "SHARED_S", 0)
    return LiveRun(create_dashboard(Site(Settings(data_dir=tmp_path))).server.test_client())


def patched(figure, patch):
    """What Dash's renderer makes of a figure and a Patch."""
    figure = deepcopy(figure)
    for step in patch["operations"]:
        *path, last = step["location"]
        parent, value = figure, step["params"].get("value")
        for name in path:
            parent = parent[name]
        match step["operation"]:
            case "Assign":
                parent[last] = value
            case "Delete":
                del parent[last]
            case "Clear":
                parent[last] = []
            case "Extend":
                parent[last] += value
            case other:
                raise AssertionError(other)
    return figure


@pytest.mark.parametrize("query", ["", "last=300"])
def test_only_what_is_new_is_sent_and_it_gives_the_whole_figure(run, query):
    held = run.chart(query)
    run.grow(10)
    sent, whole = run.chart(query, held["key"]), run.chart(query)
    assert len(json.dumps(sent)) < len(json.dumps(whole)) / 5
    made = patched(held, sent)
    assert made["base"] == held["key"] and made["key"] == whole["key"] and "base" not in whole
    assert (made["data"], made["layout"]) == (whole["data"], whole["layout"])
    assert whole["layout"]["meta"]["range"][1] == pytest.approx(400.9)


@st.composite
def figures(draw):
    traces = []
    for _ in range(draw(st.integers(1, 2))):
        x = np.arange(draw(st.integers(0, 4)), draw(st.sampled_from([0, 1, 58, 60, 63])), 1.0)
        y = x % 7
        y[draw(st.integers(0, 62)) :][:1] = np.nan
        marked = {"marker": {"size": 4}} if draw(st.booleans()) else {}
        traces.append({"x": packed(x), "y": packed(y), **marked})
    return {"data": traces, "layout": {"shapes": [{"path": "M0"}] * draw(st.integers(0, 2))}}


@given(figures(), figures())
@settings(derandomize=True, max_examples=200, deadline=None)
def test_a_patch_turns_any_figure_into_any_other(held, new):
    patch = following.figure_patch(new, held).to_plotly_json()
    assert patched(following.with_lists(held), patch) == following.with_lists(new)


def test_viewers_with_windows_of_about_one_size_share_a_drawing(run, monkeypatch):
    calls, draw = [], timeline_panel.run_figure
    monkeypatch.setattr(timeline_panel, "run_figure", lambda *a: calls.append(a) or draw(*a))
    keys = [run.chart("last=60", width=width)["key"] for width in (1_010, 1_090, 1_500)]
    assert keys[0] == keys[1] != keys[2] and len(calls) == 2


def test_another_runs_figure_is_never_the_base(run):
    held = LiveRun(run.client, KEY[::-1]).chart("")
    assert "operations" not in run.chart("", held["key"])


def test_a_drawing_of_a_finished_run_is_not_patched_when_the_run_goes_on(run):
    ok(run.client.post(f"/api/streams/{run.id}/finish", json={}))
    held = run.chart("")
    ok(run.client.post("/api/streams", json={"key": KEY}))
    run.grow(10)
    assert isinstance(run.chart("", held["key"])["data"][0]["x"], list)


def test_a_shared_revision_hides_new_rows_for_a_moment_but_never_an_edit(run, monkeypatch):
    monkeypatch.setattr(library, "SHARED_S", 3_600)
    first = run.chart("")["key"]
    run.grow(10)
    assert run.chart("")["key"] == first
    act(run.client, "rename", run=run.id, name="renamed")
    assert run.chart("")["layout"]["meta"]["range"][1] == pytest.approx(400.9)


def test_those_who_ask_at_once_share_one_call_and_a_failure_is_not_kept(tmp_path):
    cache, calls, asked = ViewCache(tmp_path), [], threading.Barrier(4)

    def ask(_number):
        asked.wait()
        return cache.shared(("key",), lambda: calls.append(1) or "drawn")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(4))) == {"drawn"} and len(calls) == 1
    with pytest.raises(ZeroDivisionError):
        cache.shared(("other",), lambda: 1 / 0)
    assert cache.shared(("other",), lambda: 2) == 2


def test_a_shared_answer_is_not_given_to_one_who_may_not_see_the_run(tmp_path):
    server = create_dashboard(Site(Settings(data_dir=tmp_path, token=TOKEN))).server
    owner, holder = server.test_client(), server.test_client()
    owner.environ_base["HTTP_AUTHORIZATION"] = BEARER["Authorization"]
    run, other = LiveRun(owner), LiveRun(owner, KEY[::-1])
    holder.get(f"/s/{server.extensions['wattline'].links.create([other.id], '', None).secret}")
    (callback,) = (each for each in callbacks(owner) if "tabs.children" in each["output"])

    def tabs(client, run_id):
        values = {"run-id": run_id, "query": "tab=files", "editable": True}
        return fire(client, callback, values, "digest")

    assert "remove" in tabs(owner, run.id).text.lower()
    assert tabs(holder, run.id).status_code == 403
    assert "remove" in tabs(owner, other.id).text.lower()
    assert "remove" not in json.dumps(ok(tabs(holder, other.id))).lower()


def test_a_request_with_mislabelled_arguments_does_not_spoil_the_others_answer(run, monkeypatch):
    monkeypatch.setattr(run_in_view, "FRESH_S", 10**12)
    (callback,) = (each for each in callbacks(run.client) if "tiles.children" in each["output"])
    values = {"run-id": run.id, "query": "", "editable": False}
    body = request_body(callback, values)
    signal, query = body["inputs"][0], body["state"][0]
    body["inputs"][0], body["state"][0] = query, signal | {"value": "from=10&to=20"}
    assert "in view" in json.dumps(ok(run.client.post("/_dash-update-component", json=body)))
    assert "in view" not in json.dumps(ok(fire(run.client, callback, values)))


def test_viewers_share_a_panel_only_in_the_same_unit(run, monkeypatch):
    monkeypatch.setattr(run_in_view, "FRESH_S", 10**12)
    calls, draw = [], side_panel.tiles
    monkeypatch.setattr(side_panel, "tiles", lambda shown: calls.append(1) or draw(shown))
    (callback,) = (each for each in callbacks(run.client) if "tiles.children" in each["output"])
    texts = [
        fire(run.client, callback, {"run-id": run.id, "query": query}).text
        for query in ("", "unit=J", "")
    ]
    assert ["kJ" in text for text in texts] == [False, True, False] and len(calls) == 2


def test_a_new_price_shows_at_once_in_a_shared_panel(run, monkeypatch):
    monkeypatch.setattr(run_in_view, "FRESH_S", 10**12)
    (callback,) = (each for each in callbacks(run.client) if "tabs.children" in each["output"])
    values = {"run-id": run.id, "query": "tab=cost"}
    assert "CHF" not in fire(run.client, callback, values).text
    act(run.client, "tariff", price="2", currency="CHF")
    assert "CHF" in fire(run.client, callback, values).text
