"""What the browser tests do to a page, and read off it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from wattline.recorder.client import ServerApi, push
from wattline.store.examples.run import example_files

LAB_HOST = "lab.test"


@dataclass
class Site:
    url: str
    folder: Path
    token: str | None = None

    def write(self, name, files):
        folder = Path(tempfile.mkdtemp(dir=self.folder), name)
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    def add(self, name, files, project=""):
        """The address of a new run of these files."""
        return push(ServerApi(self.url, self.token), [self.write(name, files)], project)

    def example(self, name="example", seed=0):
        return self.add(name, example_files(seed))


def drawn(page):
    """What the chart shows, once it has caught up with the address."""
    page.wait_for_selector(".chart:not(.busy) [data-drawn]")
    return page.evaluate("wattline.chart().meta")


def row_titles(page):
    return [row["title"] for row in drawn(page)["rows"]]


def points(page, row, line=0):
    """The y values of a line, without its breaks."""
    trace = drawn(page)["rows"][row]["lines"][line]["trace"]
    read = "n => [...wattline.unpack(wattline.chart().data[n].y)].filter(Number.isFinite)"
    return page.evaluate(read, trace)


def point_at(page, share, y_px=80):
    """Moves the mouse to a share of the plot's width."""
    left_px, right_px, _ = drawn(page)["margins"]
    page.locator(".chart").scroll_into_view_if_needed()
    box = page.locator(".chart").bounding_box()
    x_px = box["x"] + left_px + share * (box["width"] - left_px - right_px)
    page.mouse.move(x_px, box["y"] + y_px, steps=2)


def drag(page, start, end):
    point_at(page, start)
    page.mouse.down()
    point_at(page, end)
    page.mouse.up()
    return drawn(page)


def query(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_menu(page, label):
    page.locator("summary.button", has_text=label).click()


def open_tab(page, name):
    page.locator(".strip").get_by_role("link", name=name).click()
    page.locator(".strip [aria-current]", has_text=name).wait_for()
    return page.locator("#tabs .pane")


def tile(page, label):
    return page.locator(".tile", has=page.locator(".label", has_text=label))


def download(page, label):
    open_menu(page, "Export")
    with page.expect_download() as coming:
        page.get_by_text(label, exact=True).or_(page.get_by_label(label)).click()
    return coming.value


def power_csv(rows, header="timestamp,power_w"):
    """One row a second from a fixed start."""
    return "".join([f"{header}\n", *(f"{1_750_000_000 + i},{row}\n" for i, row in enumerate(rows))])
