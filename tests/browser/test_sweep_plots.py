"""The workspace's dots, bands and crowds must agree with their axes."""

import json
import struct
from statistics import mean, stdev
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.pages import Site, click, download, drawn, power_csv
from tests.serving import started, wait_for

MODELS = ("<b>a&amp;b</b> $x$", "bell\a", "a-long-name-" * 9 + "end")
SEEDS = (1, 2, 3)


def loss(model, seed, step):
    return (MODELS.index(model) + 1) * (2 + seed / 2) / step


@pytest.fixture(scope="module")
def address(site):
    for number, model in enumerate(MODELS):
        for seed in SEEDS:
            rows = [f"{1_750_000_000 + n},{n},{loss(model, seed, n)}\n" for n in range(1, 11)]
            files = {"metrics.csv": "timestamp,step,eval_loss\n" + "".join(rows)}
            files["config.json"] = json.dumps({"model": model, "seed": seed})
            files["gpu.csv"] = power_csv([300 - 100 * number + 5 * seed] * 12)
            site.add(f"run{number}-seed{seed}", files)
    return f"{site.url}/compare?x=step&row=loss"


def opened(visit, url, count="9 runs in 3 groups", **options):
    page = visit(url, **options)
    expect(page.locator("#run-list")).to_contain_text(count)
    expect(page.locator(".reading-runs")).to_have_count(0)
    page.reload()  # so that no drawing is from before the last run was read
    drawn(page)
    return page


def boxes(locator):
    return locator.evaluate_all("all => all.map(it => it.getBoundingClientRect().toJSON())")


def reader(labels, part="y"):
    """Reads a pixel off an axis, going by where its first and last labels are."""
    size = {"x": "width", "y": "height"}[part]
    places = [box[part] + box[size] / 2 for box in boxes(labels)]
    values = list(map(float, labels.all_text_contents()))
    per_px = (values[-1] - values[0]) / (places[-1] - places[0])
    return lambda px: approx(values[0] + (px - places[0]) * per_px, abs=2 * abs(per_px))


def test_each_dot_lies_where_the_axes_say(visit, address):
    plot = opened(visit, address).locator("#score-energy [data-drawn]")
    plot.wait_for()
    to_wh, to_loss = reader(plot.locator(".xtick text"), "x"), reader(plot.locator(".ytick text"))
    dots = sorted(boxes(plot.locator(".point[style*='opacity: 0.55']")), key=lambda box: box["x"])
    energies_wh = [(100 * level + 5 * seed) * 11 / 3600 for level in (1, 2, 3) for seed in SEEDS]
    assert energies_wh == [to_wh(dot["x"] + dot["width"] / 2) for dot in dots]
    losses = [loss(model, seed, 10) for model in MODELS[::-1] for seed in SEEDS]
    assert losses == [to_loss(dot["y"] + dot["height"] / 2) for dot in dots]


def test_a_band_spans_one_deviation_on_the_page_and_is_in_the_picture(visit, address):
    page = opened(visit, address)
    to_loss = reader(page.locator(".chart .ytick text"))
    bands = sorted(boxes(page.locator(".chart .js-fill")), key=lambda box: -box["top"])
    for model, band in zip(MODELS, bands, strict=True):
        first, last = ([loss(model, seed, step) for seed in SEEDS] for step in (1, 10))
        assert mean(first) + stdev(first) == to_loss(band["top"])
        assert mean(last) - stdev(last) == to_loss(band["bottom"])
    assert download(page, "Curves as SVG").path().read_text().count("opacity: 0.16") == 3

    page.evaluate("wattline.setView({ group: 'none' })")
    expect(page.locator(".chart .js-fill")).to_have_count(0)


def test_a_band_on_a_log_axis_follows_its_line(visit, address):
    page = opened(visit, address + "&log=1")
    assert drawn(page)["rows"][0]["scale"]["type"] == "log"
    lines, bands = (boxes(page.locator(f".chart {it}")) for it in (".js-line", ".js-fill"))
    for line, band in zip(lines, bands, strict=True):
        assert 0 < line["top"] - band["top"] < 25
        assert 0 < band["bottom"] - line["bottom"] < 25


def test_names_stay_text_and_a_picture_is_light(visit, address):
    page = opened(visit, address, color_scheme="dark")
    paper = page.locator("#score-energy .main-svg").first
    expect(paper).to_have_css("background-color", "rgb(23, 29, 41)")
    files = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as coming:
            page.locator("#score-energy").get_by_role("button", name=kind).click()
        files[coming.value.suggested_filename] = coming.value.path().read_bytes()
    picture = ElementTree.fromstring(files["score-energy.svg"])
    assert {f"model={MODELS[0]}", "model=bell\ufffd", "GPU energy (Wh)"} <= set(picture.itertext())
    assert "fill: rgb(255, 255, 255)" in picture[0].get("style")
    assert b"light-dark" not in files["score-energy.svg"]
    size = tuple(3 * int(picture.get(side)) for side in ("width", "height"))
    assert struct.unpack(">II", files["score-energy.png"][16:24]) == size
    page.get_by_label("Switch between light and dark").click()
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")


def test_labels_fit_when_the_window_narrows(visit, address):
    page = opened(visit, address)
    expect(page.locator(".small-plot[data-drawn]")).to_have_count(2)
    page.set_viewport_size({"width": 360, "height": 800})

    def fits(plot):
        (frame,), labels = boxes(plot), boxes(plot.locator("text"))
        left, right = frame["left"] - 1, min(frame["right"] + 1, 360)
        return labels and all(left <= it["left"] < it["right"] <= right for it in labels)

    wait_for(lambda: all(map(fits, page.locator(".small-plot").all())), 20)


def test_a_crowd_is_drawn_even_in_a_row_of_its_own_and_is_in_the_picture(visit, tmp_path):
    with started(tmp_path / "data") as server:
        for number in range(12):
            # Only the four worst runs, which get no colour, log a learning rate.
            rate = f" lr={number / 100}" * (number >= 8)
            log = "".join(f"step {n} val_loss={number + 1 / n}{rate}\n" for n in range(1, 61))
            Site(server.origin, tmp_path).add(f"run{number}", {"train.log": log})
        page = opened(visit, f"{server.origin}/compare?x=step&row=loss&row=lr&smooth=0", "12 runs")
        expect(page.locator(".chart .js-line")).to_have_count(8 + 4 + 4)
        to_rate = reader(page.locator(".y2tick text"))
        heights = sorted(box["top"] for box in boxes(page.locator(".chart .xy2 .js-line")))
        assert list(map(to_rate, heights)) == [0.11, 0.10, 0.09, 0.08]
        assert download(page, "Curves as SVG").path().read_text().count('"js-line"') == 8 + 4 + 4
        page.close()


def test_the_workspace_opens_offline_with_the_rates_that_were_typed(visit, address, tmp_path):
    page = opened(visit, address)
    page.get_by_label("Price per kWh").fill("1000")
    page.get_by_label("Currency").fill("<b>")
    click(page, "Save")
    expect(page.locator(".statement")).to_contain_text("At 1000 <b> per kWh")
    shown = page.locator(".statement p").first.inner_text()
    download(page, "Offline HTML report").save_as(path := tmp_path / "runs.html")
    page = visit(path.as_uri(), offline=True)
    expect(page.locator(".statement p")).to_have_text(shown)
    expect(page.get_by_label("Runs", exact=True).locator("tbody tr")).to_have_count(len(MODELS))
    expect(page.locator(".small-plot .ytitle")).to_have_count(2)
    expect(page.locator("#chart .legendtext").first).to_contain_text("model=")
    expect(page.locator("a[href], button, input")).to_have_count(0)
