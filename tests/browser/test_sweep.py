"""A sweep, from the drop to the grouped table, its plots and a shared link."""

from statistics import mean, stdev

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.pages import Site, click, download, drawn, open_menu, power_csv, query, tile
from tests.example_sweep import example_runs
from tests.serving import serving, started
from wattline.store.examples.sweep import FOLDER

TOKEN = "a-token-for-this-test-only"
RUNS = example_runs()


@pytest.fixture
def lab(tmp_path):
    with started(tmp_path / "data", "--token", TOKEN) as server:
        yield Site(server.origin, tmp_path, TOKEN)


def true_groups():
    """Each configuration's best scores and energies in Wh, from the runs that did not fail."""
    groups = {}
    for run in (run for run in RUNS if not run.failed):
        aucs, energies = groups.setdefault(
            f"width={run.width}, {run.power_limit_w} W cap", ([], [])
        )
        aucs.append(run.best_auc)
        energies.append(run.energy_j / 3600)
    return groups


def point_at_best_run(page):
    """Moves the mouse to the highest of the single runs' dots."""
    plot = page.locator("#score-energy [data-drawn]")
    plot.scroll_into_view_if_needed()
    boxes = [dot.bounding_box() for dot in plot.locator(".point[style*='opacity: 0.55']").all()]
    box = min(boxes, key=lambda box: box["y"])
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 1)


def test_a_dropped_sweep_is_grouped_plotted_and_shared(lab, visit):
    private = lab.add("private", {"gpu.csv": power_csv([100] * 9)}).rpartition("/")[2]
    files = {
        f"{run.name.partition('/')[2]}/{path}": content
        for run in RUNS
        for path, content in run.files.items()
    }
    page = visit(f"{lab.url}/?token={TOKEN}")
    page.set_input_files("#pick-folder", lab.write(FOLDER, files))
    click(page, "Open as 18 runs")
    expect(page.locator("#run-list")).to_contain_text("18 runs in 6 groups")
    expect(page.locator(".reading-runs")).to_have_count(0)
    expect(page.locator("#verdict")).to_contain_text("width=512, 250 W cap has the best")
    expect(page.locator("#verdict")).to_contain_text("the best takes the least energy")

    groups, plot = true_groups(), page.locator("#score-energy [data-drawn]")
    front, _, _, _, means = plot.evaluate("it => it.data.slice(0, 5)")
    for label, (aucs, energies) in groups.items():
        row = page.locator("tr.group", has_text=label)
        expect(row.locator(".best")).to_have_text(f"{mean(aucs):.4f} ± {stdev(aucs):.4f}")
        expect(row.locator(".energy")).to_have_text(
            f"{mean(energies):.2f} ± {stdev(energies):.2f} Wh"
        )
        (at,) = (n for n, text in enumerate(means["hovertext"]) if text.startswith(f"{label}<br>"))
        assert [means["x"][at], means["y"][at]] == approx([mean(energies), mean(aucs)])
        bars = [means[name]["array"][at] for name in ("error_x", "error_y")]
        assert bars == approx([stdev(energies), stdev(aucs)], rel=1e-3)
    capped = [mean(energies) for label, (_, energies) in groups.items() if "250 W" in label]
    assert front["x"] == approx(capped)
    expect(page.locator("tr.group", has_text="1 failed")).to_contain_text("2 of 3 runs")
    click(page, "width=512, 450 W cap")
    expect(page.locator("tr.member")).to_have_count(3)
    expect(page.locator("tr.left-out")).to_contain_text("Failed (exit 1)")

    page.get_by_label("Setting", exact=True).select_option("width")
    expect(page.locator("#figure-setting .xtitle")).to_contain_text("width · Simulated data")
    drawn(page)
    page.get_by_label("Energy", exact=True).check()
    seen = drawn(page)
    with page.expect_download() as coming:
        page.locator("#score-energy").get_by_role("button", name="SVG").click()
    for text in ("GPU energy (Wh)", "Simulated data", "Best eval AUC", *groups):
        assert text in coming.value.path().read_text()
    assert all(label in download(page, "Curves as SVG").path().read_text() for label in groups)

    click(page, "Share")
    click(page, "Make a read-only link")
    expect(page.locator("#share-status")).to_have_text("Read-only link copied.")
    address = page.locator("#share-address").input_value()
    assert len(address) < 150
    guest = visit(address)
    assert drawn(guest) == seen
    for part in ("#verdict", ".runs .figure"):
        expect(guest.locator(part)).to_have_text(page.locator(part).all_text_contents())
    expect(guest.locator("#run-list")).to_contain_text("18 runs in 6 groups")
    expect(guest.locator("form[data-action], [data-ticks]")).to_have_count(0)
    assert "512 & 450 & 2 of 3" in download(guest, "Table as LaTeX").path().read_text()
    for path in (f"api/runs/{private}/report", "api/sweep.csv", f"api/sweep.csv?run={private}"):
        assert guest.request.get(f"{lab.url}/{path}").status == 403

    best = max(RUNS, key=lambda run: run.best_auc)
    point_at_best_run(guest)
    expect(guest.locator("#score-energy .hovertext")).to_contain_text(f"AUC: {best.best_auc:.4f}")
    guest.mouse.down()
    guest.mouse.up()
    expect(guest.locator("h1")).to_have_text(best.name)
    expect(tile(guest, "GPU energy")).to_contain_text(f"{best.energy_j / 3600:.2f} Wh")


def test_the_empty_page_opens_a_simulated_sweep_that_can_be_regrouped(visit, tmp_path):
    with serving(tmp_path) as url:
        page = visit(url)
        click(page, "Open a simulated sweep")
        expect(page.locator("#run-list .toolbar")).to_contain_text("Simulated18 runs in 6 groups")
        open_menu(page, "Grouped by")
        page.get_by_label("width", exact=True).first.check()
        expect(page.locator("tr.group")).to_have_count(3)
        assert len(drawn(page)["key"]) == 4  # and the failed run
        page.get_by_label("No grouping").check()
        expect(page.locator(".run-name")).to_have_count(18)
        open_menu(page, "Columns")
        page.locator("[name=col][value=throughput]").uncheck()
        expect(page.locator("th.throughput")).to_have_count(0)
        page.get_by_label("Search runs").fill("width<200 seed=1")
        expect(page.locator(".run-name")).to_have_count(2)
        assert query(page)["group"] == ["none"]
        assert "by" not in query(page)
        page.close()


def test_a_comparison_grows_with_its_run_and_says_that_it_is_not_final(visit, tmp_path):
    def write(name, steps):
        (tmp_path / "logs" / name).mkdir(parents=True, exist_ok=True)
        with (tmp_path / "logs" / name / "train.log").open("a") as log:
            log.writelines(f"step {step} loss={1 / step:.4f}\n" for step in steps)

    write("growing", range(1, 11))
    with started(tmp_path / "data", "--watch", tmp_path / "logs") as server:
        done = "".join(f"step {step} loss={2 / step:.4f}\n" for step in range(1, 11))
        Site(server.origin, tmp_path).add("done", {"train.log": done}, project="logs")
        page = visit(f"{server.origin}/compare?x=step")
        row = page.locator(".runs tr", has_text="growing")
        expect(row).to_be_visible()
        write("growing", [10])  # a log is live once it is seen to grow
        expect(row).to_contain_text("not final")
        expect(page.locator("#comparison")).to_contain_text("not final")
        assert drawn(page)["range"][1] == 10
        write("growing", range(11, 41))
        expect(row.locator(".best")).to_contain_text("0.02500")
        page.wait_for_function("() => wattline.chart().meta.range[1] === 40")
        page.close()
