"""The chart's history, its pictures and its axis switch."""

from playwright.sync_api import expect

from tests.browser.pages import download, drag, drawn, power_csv, query

LOG = "".join(
    f"epoch {n} loss {1 / n:.3f} val_loss {1.2 / n:.3f} train time: 30.0 val time: 5.0\n"
    for n in range(1, 9)
)


def test_back_undoes_a_zoom_and_its_controls(site, visit):
    page = visit(site.add("zoomed", {"train.log": LOG}))
    whole = drawn(page)["range"]
    first = drag(page, 0.2, 0.8)["range"]
    page.wait_for_timeout(450)  # quicker zooms are one step
    page.get_by_label("Epoch", exact=True).check()
    assert drawn(page)["axis"] == "step"
    page.go_back()
    expect(page.get_by_label("Elapsed", exact=True)).to_be_checked()
    assert (drawn(page)["axis"], drawn(page)["range"]) == ("elapsed", first)
    page.go_back()
    assert (drawn(page)["range"], query(page)) == (whole, {})
    page.go_forward()
    assert drawn(page)["range"] == first


def test_a_picture_has_the_name_and_the_key(site, visit):
    page = visit(site.add("sweep & $2$", {"train.log": LOG}), color_scheme="dark")
    drawn(page)
    picture = download(page, "Chart as SVG").path().read_text(encoding="utf-8")
    for text in ("sweep &amp; $2$", ">Train<", ">Eval<", "time (min:s), estimated", ">Loss<"):
        assert text in picture
    assert "fill: rgb(255, 255, 255)" in picture


def test_the_axis_switch_keeps_its_words_whole_on_a_phone(site, visit):
    files = {"train.log": LOG, "gpu.csv": power_csv([100] * 60)}
    page = visit(site.add("narrow", files), width=340)
    drawn(page)
    lines = """choices => choices.map(choice => {
        const text = document.createRange();
        text.selectNodeContents(choice.lastChild);
        return text.getClientRects().length;
    })"""
    assert page.eval_on_selector_all(".switch .choice", lines) == [1] * 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
