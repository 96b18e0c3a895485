import requests
from playwright.sync_api import expect

from tests.browser.pages import click
from tests.store.sweeps import hydra_sweep, write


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
