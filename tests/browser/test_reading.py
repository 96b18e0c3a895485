"""Correcting how files are read, and how they fit together."""

from playwright.sync_api import expect

from tests.browser.pages import click, drawn, open_tab, points, power_csv, row_titles, tile


def test_another_column_can_be_chosen_for_power(site, visit):
    url = site.add("columns", {"meter.csv": power_csv(["100,300"] * 37, "timestamp,power,rail_b")})
    page = visit(url)
    expect(tile(page, "GPU energy")).to_contain_text("1.000 Wh")
    pane = open_tab(page, "Files")
    pane.get_by_text("Change how it is read").click()
    expect(pane.get_by_label("First rows")).to_contain_text("rail_b")
    pane.locator("select[name=power]").select_option("rail_b")
    click(page, "Read again")
    expect(tile(page, "GPU energy")).to_contain_text("3.000 Wh")
    assert set(points(visit(url), 0)) == {300}
    pane.get_by_text("Read by your choices").click()
    click(page, "Go back to what was detected")
    expect(tile(page, "GPU energy")).to_contain_text("1.000 Wh")


def test_energy_is_unknown_until_the_interval_is_given(site, visit):
    page = visit(site.add("no-time", {"gpu.csv": "power.draw [W]\n" + "100.0 W\n" * 19}))
    assert drawn(page)["axis"] == "sample"
    expect(tile(page, "GPU energy").locator(".value")).to_have_text("–")
    page.get_by_role("link", name="Review files").click()
    page.get_by_label("Seconds between samples").fill("2")
    click(page, "Read again")
    expect(tile(page, "GPU energy")).to_contain_text("1.000 Wh")


def test_a_pattern_reads_a_log_that_nothing_else_does(site, visit):
    log = "".join(f"#{step} => {1 / step:.3f} !\n" for step in range(1, 9))
    page = visit(site.add("odd", {"odd.txt": log}))
    page.get_by_label("Pattern for a line").fill("(?P<step>")
    click(page, "Read again")
    expect(page.get_by_text("The pattern").first).to_be_visible()
    page.get_by_label("Pattern for a line").fill(r"#(?P<step>\d+) => (?P<loss>\S+)")
    click(page, "Read again")
    assert row_titles(page) == ["Loss"]
    assert points(page, 0)[:2] == [1, 0.5]


def test_logs_a_time_zone_apart_are_shifted_on_request(site, visit):
    log = "timestamp,step,val_auc\n" + "".join(
        f"{1_750_000_000 + 7200 + 6 * step},{step},0.{step}\n" for step in range(1, 7)
    )
    lines = "".join(f"2025-06-15 15:{6 + s // 60:02}:{s % 60:02},100\n" for s in range(40, 80))
    page = visit(site.add("zones", {"gpu.csv": f"time,power_w\n{lines}", "train.jsonl": log}))
    expect(tile(page, "Best eval AUC")).not_to_contain_text("Wh")
    click(page, "Shift by -2 h")
    expect(page.locator("#heading")).to_contain_text("Aligned by hand")
    expect(tile(page, "Best eval AUC")).to_contain_text("after 1.000 Wh")
    open_tab(page, "Files").get_by_label("Shift its clock by").fill("-2 h 18 s")
    click(page, "Set offset")
    expect(tile(page, "Best eval AUC")).to_contain_text("after 0.5000 Wh")


def test_figures_that_join_loose_files_wait_for_a_confirmation(site, visit):
    files = {"gpu.csv": power_csv([100] * 37), "train.csv": "step,val_auc\n0,0.5\n1,0.9\n2,0.7\n"}
    page = visit(site.add("loose", files))
    expect(page.locator("main .banner")).to_contain_text("stretched")
    expect(tile(page, "Best eval AUC")).not_to_contain_text("Wh")
    click(page, "They are one run")
    expect(tile(page, "Best eval AUC")).to_contain_text("after 0.5000 Wh")


def test_a_phase_can_be_given_another_kind(site, visit):
    rows = ["100,train"] * 20 + ["100,scoring"] * 17
    page = visit(site.add("kinds", {"gpu.csv": power_csv(rows, "timestamp,power_w,phase")}))
    evaluation = page.locator("#energy tr", has_text="Eval")
    expect(page.locator("#energy tbody tr", has_text="Other")).to_contain_text("16.0 s")
    expect(evaluation).to_have_count(0)
    open_tab(page, "Phases").get_by_label("Kind of scoring").select_option("eval")
    expect(evaluation).to_contain_text("16.0 s")
