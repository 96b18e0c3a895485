"""A zone shift and a note stay where they are when an earlier file is added."""

from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.browser.pages import click, drawn, open_tab

START = datetime(2025, 3, 14, 10)


def gpu_csv(start_min, end_min, *busy_min):
    rows = ["time,gpu,power_w"]
    for minute in range(start_min, end_min + 1):
        busy = any(start <= minute <= end for start, end in busy_min)
        rows.append(f"{START + timedelta(minutes=minute)},0,{300 if busy else 60}")
    return "\n".join(rows) + "\n"


def markers_csv(start_min, end_min):
    start, end = (START + timedelta(minutes=minute) for minute in (start_min, end_min))
    header = "gpu_id,timestamp,power,memory,record_step"
    return f"{header}\n-1,{start},-1,-1,train_start\n-1,{end},-1,-1,train_end\n"


def add_earlier_file(site, page):
    folder = site.write("more", {"earlier.csv": gpu_csv(-90, -30)})
    page.set_input_files("#pick-files", folder / "earlier.csv")
    expect(page.locator("#heading")).to_contain_text("earlier.csv")


def test_a_zone_shift_is_chosen_and_survives_an_added_file(site, visit):
    files = {
        "gpu.csv": gpu_csv(0, 240, (60, 90), (180, 210)),
        "markers.csv": markers_csv(60 - 480, 90 - 480),
    }
    page = visit(site.add("zones", files))
    expect(page.get_by_role("button", name="Shift by +10 h")).to_be_visible()
    click(page, "Shift by +8 h")
    train = page.locator("#energy tr", has_text="Train").first
    expect(train).to_contain_text("300 W")
    before = train.inner_text()
    add_earlier_file(site, page)
    pane = open_tab(page, "Files")
    expect(pane).to_contain_text(
        "markers.csv starts at 2025-03-14 03:00:00, and gpu.csv starts at 2025-03-14 10:00:00"
    )
    expect(pane.locator(".file", has_text="You shifted").get_by_label("Shift its")).to_have_value(
        "+8 h"
    )
    assert train.inner_text() == before


def test_a_note_survives_an_added_file(site, visit):
    page = visit(site.add("noted", {"gpu.csv": gpu_csv(0, 60, (10, 50))}))
    open_tab(page, "Notes and events").get_by_role("button", name="Pin a note").click()
    page.get_by_label("Note", exact=True).fill("load begins")
    page.get_by_label("At (").fill("2:00:00")
    page.get_by_label("Until").fill("")
    click(page, "Pin")
    expect(page.get_by_text("That is outside the run")).to_be_visible()
    page.get_by_label("At (").fill("10:00")
    click(page, "Pin")
    expect(page.get_by_label("Notes", exact=True)).to_contain_text("10:00")
    add_earlier_file(site, page)
    open_tab(page, "Notes and events")
    expect(page.get_by_label("Notes", exact=True)).to_contain_text("1:40:00")
    assert [mark["from"] for mark in drawn(page)["marks"]] == [6000]
