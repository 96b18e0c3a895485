"""A lab's server: a token, plain HTTP, read-only links, and Prometheus."""

from datetime import UTC, datetime

import pytest
import requests
from playwright.sync_api import expect

from tests.browser.pages import (
    LAB_HOST,
    Site,
    click,
    download,
    drag,
    drawn,
    open_menu,
    open_tab,
    power_csv,
    tile,
)
from tests.live.test_prometheus import T0
from tests.live.test_prometheus import server as prometheus  # noqa: F401
from tests.serving import started

TOKEN = "a-token-for-this-test-only"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, prometheus):  # noqa: F811
    folder = tmp_path_factory.mktemp("lab")
    with started(folder / "data", "--token", TOKEN, "--prometheus", prometheus) as server:
        yield Site(server.origin, folder, TOKEN)


def as_owner(visit, url):
    return visit(f"{url.replace('127.0.0.1', LAB_HOST)}?token={TOKEN}")


def pasted(page):
    page.evaluate(
        "document.querySelector('dialog[open]').append(document.createElement('textarea'))"
    )
    page.locator("#share textarea").press("Control+v")
    return page.locator("#share textarea").input_value()


def test_a_read_only_link_is_copied_over_plain_http_and_can_be_revoked(lab, visit, errors):
    owner = as_owner(visit, lab.example())
    seen = drag(owner, 0.3, 0.6)
    assert TOKEN not in owner.url
    assert not owner.evaluate("isSecureContext")
    click(owner, "Share")
    expect(owner.locator("#share-address")).to_be_hidden()
    assert not list(lab.folder.glob("data/state/links/*"))
    owner.get_by_label("Expires").select_option("In an hour")
    click(owner, "Make a read-only link")
    expect(owner.locator("#share-status")).to_have_text("Read-only link copied.")

    guest = visit(pasted(owner))
    assert drawn(guest) == seen
    expect(guest.locator("header")).to_contain_text("Read-only link")
    assert drag(guest, 0.1, 0.5)["range"] != seen["range"]
    assert download(guest, "Metrics as CSV").path().stat().st_size > 1000
    expect(guest.locator(".strip")).not_to_contain_text("Log")
    expect(open_tab(guest, "Files")).not_to_contain_text("Download")
    expect(guest.locator("form[data-action], nav[aria-label=Pages]")).to_have_count(0)
    assert errors == []

    click(owner, "Revoke")
    expect(owner.locator("#share-status")).to_contain_text("Revoked")
    guest.keyboard.press("0")
    expect(guest.locator("#trouble")).to_contain_text("This link no longer works")
    guest.reload()
    expect(guest.locator("body")).to_contain_text("revoked")
    errors.clear()


def test_a_phone_shows_the_whole_header_and_every_figure_of_the_tabs(lab, visit):
    page = visit(f"{lab.example()}?token={TOKEN}", 400)
    for name in ("Phases", "Metrics"):
        table = open_tab(page, name).locator(".table")
        assert table.evaluate("table => table.scrollWidth <= table.clientWidth")
    page.evaluate("scrollTo(0, 0)")
    for control in page.locator("header :is(a, button)").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_64_gpus_from_prometheus_are_drawn_as_a_heat_map(lab, visit):
    stamps = [f"{datetime.fromtimestamp(T0 + s, UTC).isoformat()},{s},0.5\n" for s in (0, 600)]
    page = as_owner(visit, lab.add("job", {"train.csv": "time,step,loss\n" + "".join(stamps)}))
    open_menu(page, "⋯")
    click(page, "Add from Prometheus")
    click(page, "Find jobs and GPUs")
    page.get_by_text("13 hosts").click()
    for node in range(8):
        page.get_by_label(f"node{node}", exact=True).check()
    click(page, "Add to the run")
    expect(tile(page, "GPU energy")).to_contain_text("on 64 GPUs")
    labels = drawn(page)["rows"][0]["heat"]["labels"]
    assert labels == [f"node{node} GPU {gpu}" for node in range(8) for gpu in range(8)]


def test_a_cluster_job_is_picked_from_a_list(lab, visit):
    page = as_owner(visit, lab.add("undated", {"train.csv": "step,loss\n1,0.5\n2,0.4\n"}))
    open_menu(page, "⋯")
    click(page, "Add from Prometheus")
    click(page, "Find jobs and GPUs")
    page.locator("tr", has_text="team-b/worker-0").get_by_role("button", name="Add").click()
    expect(tile(page, "Mean power")).to_contain_text("250 W")


def test_a_revoked_link_says_so_on_a_live_page_and_the_owner_can_sign_out(lab, visit, errors):
    auth, streams = {"Authorization": f"Bearer {TOKEN}"}, f"{lab.url}/api/streams"
    run = requests.post(streams, json={"key": "0" * 32}, headers=auth, timeout=60).json()
    address = f"{streams}/{run['id']}/files/gpu.csv?offset=0"
    requests.put(address, data=power_csv([100] * 9), headers=auth, timeout=60)
    owner = as_owner(visit, run["url"])
    click(owner, "Share")
    click(owner, "Make a read-only link")
    expect(owner.locator("#share-status")).to_have_text("Read-only link copied.")
    guest = visit(owner.input_value("#share-address"))
    drawn(guest)
    click(owner, "Revoke")
    expect(guest.locator("#trouble")).to_contain_text("This link no longer works")

    owner.keyboard.press("Escape")
    click(owner, "Sign out")
    expect(owner.locator("h1")).to_contain_text("needs its token")
    assert owner.context.cookies() == []
    errors.clear()
