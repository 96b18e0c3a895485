import requests
from playwright.sync_api import expect

from tests.browser.pages import click
from tests.store.sweeps import hydra_sweep, train_log, write
from tests.store.test_layouts import LAYOUT, study


def listed(site):
    return [run["name"] for run in requests.get(f"{site.url}/api/runs").json()]


def test_a_dropped_sweep_asks_and_a_merged_one_can_be_split_and_joined(site, visit, tmp_path):
    folder = write(tmp_path / "grid", hydra_sweep())
    page = visit(site.url)
    asked = page.get_by_role("dialog", name="This looks like 4 runs")
    page.locator("#pick-folder").set_input_files(folder)
    expect(asked).to_contain_text("grid/3")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.keyboard.press("Escape")
    assert listed(site) == []

    page.locator("#pick-folder").set_input_files(folder)
    click(page, "Open as one run")
    expect(page.get_by_text("These files look like 4 runs")).to_be_visible()
    click(page, "Split into 4 runs")
    expect(page.get_by_text("Split “grid” into 4 runs.")).to_be_visible()
    expect(page.get_by_text("optimizer.lr=0.001").first).to_be_visible()
    click(page, "Undo")
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert listed(site) == ["grid"]

    page.locator("#pick-folder").set_input_files(folder)
    expect(asked).to_be_visible()
    click(page, "Open as 4 runs")
    expect(page.get_by_text("optimizer.lr=0.001").first).to_be_visible()
    assert set(listed(site)) == {"grid", *(f"grid/{n}" for n in range(4))}


def test_a_layout_is_kept_and_a_namesake_is_asked_about(site, visit, errors, tmp_path):
    folder, page = write(tmp_path / "nets", study()), visit(site.url)
    asked = page.locator("#many-runs")
    page.locator("#pick-folder").set_input_files(folder)
    asked.get_by_text("Change which files make a run").click()
    asked.get_by_label("Layout").fill("{net")
    expect(asked).to_contain_text("has a brace with no partner")
    errors.clear()  # the browser logs that refusal
    asked.get_by_label("Layout").fill("\n".join(LAYOUT))
    expect(asked).to_contain_text("3 files · fold=2 · net=cnn")
    asked.get_by_text("Left out").click()
    expect(asked.get_by_text("notes/old.log: it matches no template")).to_be_visible()
    click(page, "Open as 3 runs")
    page.wait_for_url("**/?project=nets")
    expect(page.locator(".run-name")).to_have_count(3)

    page.locator("#pick-folder").set_input_files(write(folder, {"curves/vit.2.txt": train_log()}))
    expect(asked).to_contain_text("This updates 3 runs and adds 1.")
    with page.expect_navigation():
        click(page, "Open as 4 runs")
    expect(page.get_by_text("4 runs").first).to_be_visible()

    page.locator("#pick-folder").set_input_files(write(tmp_path / "other" / "nets", hydra_sweep()))
    expect(asked).to_contain_text("Is this the same project?")
    click(page, "No, make a new project")
    page.wait_for_url("**/?project=nets+*2*")
    assert sum(name.startswith("nets/") for name in listed(site)) == 8

    click(page, "Rename")
    page.get_by_label("New name").fill("Grid")
    page.keyboard.press("Enter")
    page.wait_for_url("**/?project=Grid*")
    more = {f"{n}/train.log": train_log(auc=n / 9) for n in (1, 2)}
    page.locator("#pick-folder").set_input_files(write(tmp_path / "more", more))
    expect(asked.get_by_label("Project")).to_have_attribute("placeholder", "more")
    with page.expect_navigation():
        click(page, "Add to “Grid”")
    expect(page.get_by_text("6 runs").first).to_be_visible()
