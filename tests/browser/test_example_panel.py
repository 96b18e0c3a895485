"""Runs the worked example of docs/architecture.md, with its dcc control, in a real server."""

import os
import re

from playwright.sync_api import expect

from tests.browser.pages import Site, click, drag, drawn
from tests.serving import ROOT, started

# Does the manual's two steps without editing the project: a slot, and an entry in PANELS.
WIRING = """
import gpu_peak
from wattline.components import dashboard, run_page, widgets
chart = run_page.timeline_panel
run_page.timeline_panel = lambda: widgets.slot("", "", [widgets.slot("gpu-peak", "card"), chart()])
dashboard.PANELS += (gpu_peak,)
"""


def test_the_manuals_panel_works_for_the_owner_and_through_a_link(visit, tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(# components/gpu_peak.py\n.*?)```", manual, re.DOTALL)
    (tmp_path / "gpu_peak.py").write_text(code)
    (tmp_path / "sitecustomize.py").write_text(WIRING)
    rows = [f"{1_750_000_000 + n},{gpu},{100 * gpu + n}\n" for n in range(51) for gpu in (1, 2)]
    files = {"gpu.csv": "timestamp,index,power_w\n" + "".join(rows)}
    with started(tmp_path / "data", env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}) as server:
        page = visit(Site(server.origin, tmp_path).add("two GPUs", files))
        expect(page.locator("#peak")).to_have_text("Peak power: 150 W")
        expect(page.locator("#peak-gpu")).to_have_css("background-color", "rgb(255, 255, 255)")
        click(page, "Share")
        click(page, "Make a read-only link")
        expect(page.locator("#share-status")).to_have_text("Read-only link copied.")

        page = visit(page.locator("#share-address").input_value(), color_scheme="dark")
        drawn(page)
        page.locator("#peak-gpu").click()
        expect(page.locator("#peak-gpu")).to_have_css("background-color", "rgb(23, 29, 41)")
        expect(page.locator("#peak-gpu")).to_have_css("color", "rgb(228, 233, 242)")
        page.get_by_role("option", name="GPU 2").click()
        expect(page.locator("#peak")).to_have_text("Peak power: 250 W")
        drag(page, 0.2, 0.4)
        expect(page.locator("#tiles")).to_contain_text("in view")
        expect(page.locator("#peak-gpu")).to_contain_text("GPU 2")
        page.close()
