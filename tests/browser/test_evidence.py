"""The Log tab."""

from playwright.sync_api import expect

from tests.browser.pages import Site, click, drawn, open_tab, power_csv, query
from tests.serving import started

LOG = "".join(
    f"step {n} loss {1 / n:.4f} auc {n / 100}\n"
    f"the rig has been looked at once more, and so flux: {n}.5\n"
    for n in range(1, 91)
)


def click_point(page, row, index):
    """Clicks a point of a row's first line, and returns its value."""
    drawn(page)
    page.locator(".chart").scroll_into_view_if_needed()
    x_px, y_px, value = page.evaluate(
        """([number, index]) => {
          const chart = wattline.chart(), row = chart.meta.rows[number], line = row.lines[0];
          const trace = chart.data[line.trace - (line.smoothed ? 1 : 0)];
          const [x, y] = [trace.x, trace.y].map((values) => wattline.unpack(values)[index]);
          const [low, high] = chart.layout[trace.yaxis.replace("y", "yaxis")].range;
          return [chart.toPx(x), row.top + ((high - y) / (high - low)) * row.height, y];
        }""",
        [row, index],
    )
    page.locator(".chart").click(position={"x": x_px, "y": y_px})
    return value


def test_the_chart_and_the_log_point_at_each_other(site, visit):
    page = visit(site.add("linked", {"train.log": LOG}))
    assert click_point(page, 1, 69) == 0.7
    selected = page.locator(".log .selected")
    expect(selected).to_contain_text("step 70 loss")
    expect(selected.locator("mark.read")).to_have_text(["0.0143", "0.7"])
    expect(selected).to_be_in_viewport()

    page.get_by_role("button", name="Line 141", exact=True).click()
    expect(page.locator(".tooltip .when")).to_have_text("step 71")
    assert query(page)["line"] == ["141"]
    expect(visit(page.url).locator(".log .selected")).to_contain_text("step 71 loss")

    page.get_by_label("Search").press_sequentially("X: 3.5")
    expect(page.locator(".log .line")).to_have_count(1)
    expect(page.get_by_label("Search")).to_be_focused()
    page.locator(".log .line").click()
    expect(selected).to_contain_text("flux: 3.5")
    expect(page.get_by_label("Search")).to_have_value("")


def test_a_power_reading_leads_to_its_row(site, visit):
    page = visit(site.add("table", {"gpu.csv": power_csv(100 + n % 7 for n in range(300))}))
    click_point(page, 0, 200)
    expect(page.locator(".log .selected")).to_contain_text("1750000200,104")
    expect(page.locator(".log .selected mark")).to_have_text("104")


def test_a_links_holder_sees_the_log_but_no_controls(tmp_path, visit):
    token = "a-token-for-this-test-only"
    with started(tmp_path / "data", "--token", token) as server:
        url = Site(server.origin, tmp_path, token).add("shared", {"train.log": LOG})
        page = visit(f"{url}?token={token}")
        click(page, "Share")
        page.get_by_label("the original files").check()
        click(page, "Make a read-only link")
        shared = visit(page.locator("#share-links a").first.evaluate("link => link.href"))
        expect(open_tab(shared, "Log").locator(".line").first).to_contain_text("step 1 loss")
        expect(shared.locator(".check")).to_have_count(0)
        open_tab(shared, "Files").get_by_role("link", name="How it is read").click()
        expect(shared.locator(".check")).to_contain_text("90 lines")
        expect(shared.locator("#tabs form, .check form, .check [role=button]")).to_have_count(0)


def test_the_log_follows_a_run_that_grows(tmp_path, visit):
    log = tmp_path / "watched" / "job" / "train.log"
    log.parent.mkdir(parents=True)
    log.write_text(LOG)
    with started(tmp_path / "data", "--watch", tmp_path / "watched") as server:
        page = visit(server.origin)
        page.locator(".run-name").click()
        last = open_tab(page, "Log").locator(".line").last
        expect(last).to_contain_text("90.5")
        with log.open("a") as file:
            file.write("something new\n")
        expect(last).to_contain_text("something new")
        page.close()
