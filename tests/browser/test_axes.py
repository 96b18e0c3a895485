"""Counts along the x axis, and what the crosshair says there."""

from playwright.sync_api import expect
from pytest import approx

from tests.browser.pages import drag, drawn, open_menu, point_at, power_csv, query


def test_a_logarithmic_count_is_zoomed_read_and_linked(visit, site):
    rows = [f"{n},{n * 1000},{n**-0.2:.4f}" for n in range(1, 10_001)]
    files = {
        "log.csv": power_csv(rows, "time,step,tokens,loss"),
        "gpu.csv": power_csv([200] * 10_000),
    }
    page = visit(site.add("tokens", files))
    page.get_by_role("radio", name="Tokens").check()
    open_menu(page, "Rows")
    page.get_by_label("Log x").check()
    page.keyboard.press("Escape")
    assert drawn(page)["range"] == [1e3, 1e7]
    expect(page.locator(".xtick text", has_text="100k")).to_be_visible()

    point_at(page, 0.25)
    expect(page.locator(".tooltip .when")).to_contain_text("step 10 · tokens")
    expect(page.locator(".tooltip")).to_contain_text("0.631")
    assert drag(page, 0.25, 0.75)["range"] == approx([1e4, 1e6], rel=0.02)
    page.keyboard.press("w")  # around the pointer, at the right
    assert drawn(page)["range"] == approx([10**4.75, 10**5.75], rel=0.05)
    assert drawn(visit(page.url))["range"] == drawn(page)["range"]
    page.get_by_role("radio", name="Step").check()
    assert float(query(page)["to"][0]) == approx(10**2.75, rel=0.05)


def test_the_tooltip_gives_one_training_s_value_with_its_time(visit, site):
    rows = [f"{n},{loss}" for loss, steps in ((9, 200), (3, 100)) for n in range(1, steps + 1)]
    files = {"log.csv": power_csv(rows, "time,step,loss"), "gpu.csv": power_csv([200] * 300)}
    page = visit(site.add("trainings", files) + "?x=step")
    row, tooltip = drawn(page)["rows"][1], page.locator(".tooltip")
    for step, y_px, time, value in (
        (50, 80, "4:09", "3"),
        (50, row["top"] + 10, "0:49", "9"),
        (150, 80, "2:29", "9"),
    ):
        point_at(page, (step - 1) / 199, y_px)
        expect(tooltip.locator(".when")).to_contain_text(time)
        expect(tooltip.locator(".values b").last).to_have_text(value)
        expect(tooltip.locator(".values b")).to_have_count(2 if value == "3" else 1)


def test_a_change_that_was_not_saved_goes_back(visit, site, errors):
    rows = ["100,train"] * 30 + ["100,warmup"] * 30
    url = site.add("unsaved", {"gpu.csv": power_csv(rows, "timestamp,power_w,phase")})
    page = visit(url + "?tab=phases")
    picker = page.get_by_label("Kind of train")
    expect(picker).to_have_value("train")
    drawn(page)
    page.context.set_offline(True)
    picker.select_option("eval")
    expect(page.locator("#trouble")).to_contain_text("not saved")
    expect(picker).to_have_value("train")

    page.context.set_offline(False)
    drag(page, 0.2, 0.6)
    expect(page.locator("#trouble")).to_contain_text("not saved")
    picker.select_option("eval")
    expect(page.locator("#trouble")).to_be_empty()
    expect(page.locator("#toolbar .legend")).to_contain_text("Eval")
    errors.clear()  # the browser's own complaints of the lost requests
