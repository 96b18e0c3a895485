"""The main jobs, once, in a stock Firefox. Playwright drives only its own build of it."""

import pytest

from tests.browser.pages import power_csv
from tests.serving import free_port, started

mozilla = pytest.importorskip("marionette_driver", reason="its driver is installed on Linux only")

# Marionette's profile turns off updates and reports. With no DNS, only loopback is left.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}
POWER = power_csv(["100,2048"] * 360 + ["300,4096"] * 361, "timestamp,power_w,memory_mib")
METRICS = power_csv(
    [f"{t},{1 / (1 + t)},{0.5 + t / 1800}" for t in range(721)], "timestamp,step,loss,val_auc"
)


@pytest.fixture
def firefox(program, tmp_path, monkeypatch):
    monkeypatch.setenv("MOZ_DISABLE_NONLOCAL_CONNECTIONS", "1")
    driver = mozilla.marionette.Marionette(
        app="fxdesktop",
        bin=program("firefox-esr", "firefox"),
        port=free_port(),
        headless=True,
        prefs=OFFLINE,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "firefox.log"),
    )
    try:
        driver.start_session({"strictFileInteractability": False})
        driver.set_window_rect(width=1440, height=1100)
        yield driver
    finally:
        driver.cleanup()


def texts(firefox, selector):
    read = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return firefox.execute_script(read, [selector]) or []  # None while the page is replaced


def until(firefox, condition):
    passing = mozilla.errors.JavascriptException  # "Document was unloaded"
    return mozilla.Wait(firefox, 60, 0.2, ignored_exceptions=passing).until(lambda _: condition())


def shows(firefox, selector, *words):
    def has_all(text):
        return all(word in text for word in words)

    until(firefox, lambda: any(map(has_all, texts(firefox, selector))))


def view(firefox):
    return texts(firefox, ".chart .xtick text"), texts(firefox, ".tile")


def test_logs_are_uploaded_zoomed_and_shared(site, firefox):
    logs = site.write("run", {"gpu.csv": POWER, "metrics.csv": METRICS})
    firefox.navigate(site.url)
    shows(firefox, "#page", "Drop")
    firefox.find_element("id", "pick-files").send_keys("\n".join(map(str, logs.iterdir())))
    shows(firefox, ".tile", "GPU energy", "40.03 Wh")
    shows(firefox, ".tile", "Best eval AUC", "0.9")
    shows(firefox, ".chart", "Power", "Memory", "Loss", "AUC")
    shows(firefox, ".chart .xtick text", "2:00")
    assert len(texts(firefox, ".chart .js-line")) >= 4

    chart = firefox.find_element("css selector", ".chart").rect
    y_px = int(chart["y"]) + 80
    start_px, end_px = (int(chart["x"] + share * chart["width"]) for share in (0.65, 0.85))
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(start_px, y_px).pointer_down()
    mouse.pointer_move(end_px, y_px, duration=100).pointer_up().perform()
    shows(firefox, ".tile", "GPU energy", "in view")
    shows(firefox, ".tile", "Mean power", "300 W")
    shows(firefox, ".chart .xtick text", "8:30")
    seen = view(firefox)
    assert "2:00" not in seen[0]

    firefox.find_element("xpath", "//button[text()='Share']").click()
    firefox.find_element("xpath", "//button[text()='Make a read-only link']").click()
    field = firefox.find_element("id", "share-address")
    address = until(firefox, lambda: field.get_property("value"))
    firefox.switch_to_window(firefox.open(type="tab", focus=True)["handle"])
    firefox.navigate(address)
    until(firefox, lambda: view(firefox) == seen)


def test_a_sweep_is_plotted_in_its_colours(firefox, tmp_path):
    with started(tmp_path / "data") as server:
        firefox.navigate(server.origin)
        shows(firefox, "button", "Open a simulated sweep")
        firefox.find_element("xpath", "//button[text()='Open a simulated sweep']").click()
        shows(
            firefox, "#score-energy .small-plot", "GPU energy (Wh)", "Best trade-offs", "width=512"
        )
        until(firefox, lambda: texts(firefox, ".chart .js-fill"))
        fill = "getComputedStyle(document.querySelector('#score-energy .main-svg')).backgroundColor"
        assert firefox.execute_script(f"return {fill}") == "rgb(255, 255, 255)"
