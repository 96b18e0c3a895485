"""The main job: drop logs, see one timeline, send a link to it."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import (
    click,
    drag,
    drawn,
    open_menu,
    open_tab,
    point_at,
    points,
    query,
    row_titles,
    tile,
)


def test_the_core_files_open_and_their_link_gives_the_same_view(site, visit, samples):
    page = visit(site.url, timezone_id="America/Los_Angeles")
    page.set_input_files("#pick-files", sorted((samples / "core").iterdir()))
    assert row_titles(page) == ["Power", "Memory", "Loss", "AUC"]
    expect(page.locator("main .banner")).to_contain_text("does not overlap")
    expect(tile(page, "GPU energy")).to_contain_text("14.04 Wh")
    expect(tile(page, "Best eval AUC")).not_to_contain_text("Wh")
    assert drawn(page)["axis"] == "stretched"
    assert max(points(page, 0)) == 416.73
    expect(open_tab(page, "Config and data")).to_contain_text("What differs between the 2")

    page.get_by_label("Clock", exact=True).check()
    whole = drawn(page)["range"]
    start, end = drag(page, 0.005, 0.025)["range"]
    assert (start, end) == pytest.approx((0.005 * whole[1], 0.025 * whole[1]), abs=whole[1] / 500)
    open_menu(page, "Rows")
    page.get_by_label("Memory", exact=True).uncheck()
    page.get_by_label("Log y for metrics").check()
    page.get_by_label("Smoothing").fill("0.9")
    seen = drawn(page)
    expect(tile(page, "GPU energy")).to_contain_text("in view")
    click(page, "Share")
    click(page, "Make a read-only link")
    expect(page.locator("#share-status")).to_have_text("Read-only link copied.")

    other = visit(page.input_value("#share-address"), timezone_id="Asia/Tokyo")
    assert drawn(other) == seen
    assert points(other, 1) == points(page, 1)
    ticks = [each.locator(".xtick text").all_text_contents() for each in (page, other)]
    assert ticks[0] == ticks[1]
    assert ticks[0][0].startswith("02:5")
    expect(other.locator("#tiles")).to_have_text(page.locator("#tiles").text_content())
    expect(other.get_by_label("Smoothing")).to_have_value("0.9")


def test_blocks_become_single_steps_close_up_and_the_tooltip_names_them(site, visit, samples):
    trace = (samples / "core" / "finetune-power.csv").read_bytes()
    page = visit(site.add("trace", {"power.csv": trace}) + "?unit=J")
    count = "key => wattline.unpack(wattline.chart().meta.phases[0][key].starts).length"
    drawn(page)
    assert (page.evaluate(count, "bands"), page.evaluate(count, "named")) == (48 + 49, 0)
    expect(page.locator("#energy")).to_contain_text("19.3 kJ")
    expect(page.locator("#energy")).to_contain_text("estimate")

    tile(page, "Mean power").get_by_role("link").click()
    assert len(points(page, 0)) < 60
    assert page.evaluate(count, "named") > 50
    point_at(page, 0.5)
    for text in ("416.73 W", "step ", "1:13", "15 Sep, 02:5"):
        expect(page.locator(".tooltip")).to_contain_text(text)
    expect(page.locator(".tooltip .swatch.train, .tooltip .swatch.eval")).to_have_count(1)


def test_keys_zoom_pan_and_explain_themselves(site, visit):
    page = visit(site.example())
    first, last = drawn(page)["range"]
    page.keyboard.press("w")
    length = last - first
    assert drawn(page)["range"] == pytest.approx([length / 4, length * 3 / 4], abs=0.1)
    page.keyboard.press("d")
    assert drawn(page)["range"] == pytest.approx([length * 3 / 8, length * 7 / 8], abs=0.1)
    page.keyboard.press(".")
    expect(page.locator(".tooltip")).to_be_visible()
    page.keyboard.press("0")
    assert drawn(page)["range"] == [first, last]
    assert query(page) == {}
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Help")).to_contain_text("Zoom in or out")


def test_a_zoom_is_kept_across_axes(site, visit):
    page = visit(site.example())
    before = drag(page, 0.5, 0.8)["range"]
    page.get_by_label("Step", exact=True).check()
    start, end = drawn(page)["range"]
    assert 500 < start < end < 1000
    page.get_by_label("Elapsed", exact=True).check()
    assert drawn(page)["range"] == pytest.approx(before, abs=3)


def test_gpus_show_apiece_or_summed_and_only_the_chosen_count(site, visit):
    rows = [f"{1_750_000_000 + t},{gpu},{100 + 50 * gpu}\n" for t in range(37) for gpu in (0, 1)]
    page = visit(site.add("two", {"gpu.csv": "timestamp,gpu,power_w\n" + "".join(rows)}))
    assert {*points(page, 0, 0), *points(page, 0, 1)} == {100, 150}
    expect(tile(page, "GPU energy")).to_contain_text("2.500 Wh")
    open_menu(page, "GPUs")
    page.get_by_label("Sum power and memory").check()
    assert set(points(page, 0)) == {250}
    page.get_by_label("GPU 1").uncheck()
    assert set(points(page, 0)) == {100}
    expect(page.get_by_label("GPU 0")).to_be_disabled()
    expect(page.locator(".menu[open]")).to_contain_text("Keep at least one")
    expect(tile(page, "GPU energy")).to_contain_text("1.000 Wh")
    click(page, "Set the job from this view")
    expect(page.locator(".toast")).to_be_visible()
    expect(tile(visit(page.url.partition("?")[0]), "GPU energy")).to_contain_text("1 of 2 GPUs")


def test_the_menu_of_rows_says_why_no_more_can_be_ticked(site, visit):
    names = [f"m{number}_loss" for number in range(13)]
    log = "".join([f"step,{','.join(names)}\n", *(f"{n}{f',{1 / n}' * 13}\n" for n in (1, 2, 3))])
    page = visit(site.add("rows", {"metrics.csv": log}) + "?row=" + "&row=".join(names[:12]))
    open_menu(page, "Rows (12 of 13)")
    expect(page.locator(".menu[open]")).to_contain_text("At most 12 fit at once")
    expect(page.locator("[name=row]:disabled")).to_have_count(1)
    page.locator("[name=row][value=m0_loss]").uncheck()
    expect(page.locator("[name=row]:disabled")).to_have_count(0)
    expect(page.locator(".menu[open]")).not_to_contain_text("At most")
