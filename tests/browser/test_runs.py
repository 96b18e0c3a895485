"""The runs page: uploads, the list, and changes to a run's files."""

from playwright.sync_api import expect

from tests.browser.pages import click, drawn, open_menu, open_tab, power_csv, row_titles, tile
from tests.serving import serving

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_empty_page_offers_a_simulated_example_that_survives_a_restart(visit, tmp_path):
    with serving(tmp_path) as url:
        page = visit(url)
        expect(page.locator(".dropzone")).to_contain_text("Drop a run's logs here")
        click(page, "Open a simulated example")
        assert row_titles(page) == ["Power", "Memory", "Loss", "AUC"]
        expect(page.locator(".heading .badge")).to_have_text("Simulated")
        expect(page.locator(".xtitle")).to_contain_text("Simulated")
        page.close()
    with serving(tmp_path) as url:
        page = visit(url)
        for text in ("Example", "Simulated", " Wh", "eval AUC"):
            expect(page.locator(".runs tbody tr")).to_contain_text(text)
        expect(page.get_by_alt_text("Power over the run")).to_be_visible()
        page.close()


def test_search_sort_rename_and_delete_with_undo(site, visit):
    for name, power_w in (("sweep-a", 300), ("sweep-b", 100), ("other", 200)):
        site.add(name, {"gpu.csv": power_csv([power_w] * 9)})
    page = visit(site.url)
    names = page.locator(".run-name")
    page.get_by_label("Search runs").fill("SWEEP")
    expect(names).to_have_text(["sweep-b", "sweep-a"])
    page.get_by_role("link", name="GPU energy").click()
    expect(names).to_have_text(["sweep-a", "sweep-b"])

    page.get_by_label("Actions for sweep-a").click()
    click(page, "Edit")
    page.get_by_label("Name", exact=True).fill(f"sweep {MARKUP}")
    page.keyboard.press("Enter")
    expect(names).to_have_text([f"sweep {MARKUP}", "sweep-b"])

    page.get_by_label("Actions for sweep-b").click()
    click(page, "Delete")
    expect(names).to_have_count(1)
    click(page, "Undo")
    expect(names).to_have_count(2)


def test_every_deleted_run_can_be_brought_back_and_the_selection_stays(site, visit):
    urls = {n: site.add(n, {"gpu.csv": power_csv([100] * 9)}) for n in ("del-a", "del-b", "del-c")}
    damaged = urls["del-c"].rpartition("/")[2]
    (site.folder / "data/runs" / damaged / "run.json").write_text("{")
    page = visit(site.url)
    page.get_by_label("Select del-a").check()
    for name in ("del-b", f"Run {damaged}"):
        page.get_by_label(f"Actions for {name}").click()
        click(page.locator(".runs"), "Delete")
        expect(page.locator("main .banner")).to_contain_text(f"Deleted “{name}”")
    expect(page.get_by_label("Select del-a")).to_be_checked()
    page.get_by_text("Deleted runs (2)").click()
    page.locator(".deleted-runs tr", has_text="del-b").get_by_role("button").click()
    expect(page.locator(".run-name", has_text="del-b")).to_be_visible()
    expect(page.locator(".run-name", has_text=damaged)).to_have_count(0)


def test_a_folder_with_bad_files_loads_the_rest_and_names_the_causes(site, visit):
    files = {"logs/gpu.csv": power_csv([100] * 37), "empty.log": "", "x.dat": bytes(range(256)) * 9}
    page = visit(site.url)
    page.set_input_files("#pick-folder", site.write("mixed", files))
    expect(tile(page, "GPU energy")).to_contain_text("1.000 Wh")
    page.get_by_role("link", name="Review files").click()
    expect(page.locator(".file", has_text="empty.log")).to_contain_text("is empty")
    expect(page.locator(".file", has_text="x.dat")).to_contain_text("binary")
    with page.expect_download() as coming:
        page.locator(".file", has_text="gpu.csv").get_by_role("link", name="Download").click()
    assert coming.value.path().read_text() == files["logs/gpu.csv"]


def test_a_dropped_file_joins_the_run_and_can_be_removed(site, visit):
    page = visit(site.add("grows", {"gpu.csv": power_csv([100] * 30)}))
    assert row_titles(page) == ["Power"]
    log = power_csv([f"{step},{1 / step}" for step in range(1, 30)], "timestamp,step,loss")
    page.evaluate(
        """text => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([text], "train.csv"));
          document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        log,
    )
    expect(page.locator("#heading")).to_contain_text("Aligned by clock")
    assert row_titles(page) == ["Power", "Loss"]
    pane = open_tab(page, "Files")
    pane.locator(".file", has_text="train.csv").get_by_role("button", name="Remove").click()
    expect(pane).to_contain_text("train.csv was removed")
    expect(page.locator(".annotation", has_text="Loss")).to_have_count(0)
    click(page, "Undo")
    expect(page.locator(".annotation", has_text="Loss")).to_have_count(1)

    open_menu(page, "⋯")
    click(page, "Delete run")
    expect(page.locator("main .banner")).to_contain_text("Deleted “grows”")


def test_a_cancelled_upload_leaves_nothing(site, visit):
    def stored():
        data = site.folder / "data"
        return {*data.glob("state/uploads/*/"), *data.glob("runs/*/run.json")}

    before = stored()
    page = visit(site.url)
    page.route("**/files/**", lambda _route: None)  # the piece never arrives
    page.set_input_files("#pick-files", site.write("x", {"gpu.csv": power_csv([1, 2])}) / "gpu.csv")
    expect(page.locator("#upload")).to_contain_text("Uploading gpu.csv")
    assert stored() > before
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        click(page, "Cancel")
    expect(page.locator("#upload")).to_be_hidden()
    assert stored() == before


def test_names_from_a_log_stay_text_in_the_chart(site, visit):
    log = f"step,<b>%{{x}}$a$</b> loss,{MARKUP} auc\n1,0.5,0.6\n2,0.4,0.7\n"
    page = visit(site.add("names", {"metrics.csv": log}))
    titles = row_titles(page)
    labels = page.locator(".annotation").all_text_contents()
    assert len(titles) == 2
    assert all(any(title in label for label in labels) for title in titles)
    page.locator(".chart").hover()
    expect(page.locator(".tooltip")).to_contain_text(titles[1])
    assert drawn(page)["axis"] == "step"
    expect(page.locator("main img:not(.spark img)")).to_have_count(0)
