"""How the chart gets its data: ahead of a zoom, as a run grows, and while a file is read."""

import os

import requests
from playwright.sync_api import expect

from tests.browser.pages import drawn, point_at, points, power_csv, query
from tests.server.clients import KEY
from tests.serving import ROOT, started, wait_for


def is_for_chart(request):
    return '"chart.figure"' in (request.post_data or "")


def chart_requests(page):
    asked = []
    page.on("request", lambda it: is_for_chart(it) and asked.append(it))
    return asked


def test_a_resting_drag_is_fetched_but_shown_only_once_it_ends(site, visit):
    page = visit(site.add("ahead", {"gpu.csv": power_csv(100 + at % 50 for at in range(1_001))}))
    whole, asked = drawn(page)["range"], chart_requests(page)
    point_at(page, 0.2)
    page.mouse.down()
    for share in (0.9, 0.4):
        with page.expect_response(lambda answer: is_for_chart(answer.request)):
            point_at(page, share)
        page.wait_for_timeout(300)
    assert drawn(page)["range"] == whole and not query(page)
    count = len(asked)
    page.mouse.up()
    start, end = drawn(page)["range"]
    assert abs(start - 200) < 2 and abs(end - 400) < 2 and len(asked) == count


def test_a_drag_that_comes_back_to_its_start_changes_nothing(site, visit):
    url = site.add("back", {"gpu.csv": power_csv(100 + at % 50 for at in range(1_001))})
    page = visit(url)
    whole = drawn(page)["range"]
    point_at(page, 0.2)
    page.mouse.down()
    with page.expect_response(lambda answer: is_for_chart(answer.request)):
        point_at(page, 0.6)
    point_at(page, 0.2)
    page.mouse.up()
    page.set_viewport_size({"width": 1_200, "height": 900})
    page.wait_for_function("() => wattline.chart().layout.width < 900")
    assert drawn(page)["range"] == whole


def test_a_chart_that_grew_in_pieces_equals_a_new_one(site, visit):
    run_id = requests.post(f"{site.url}/api/streams", json={"key": KEY}).json()["id"]
    content = power_csv(100 + at * 37 % 101 for at in range(6_030)).encode()
    row_bytes, sent = len("1750000000,100\n"), 0

    def send_up_to(rows):
        nonlocal sent
        end = len(content) - (6_030 - rows) * row_bytes
        path = f"{site.url}/api/streams/{run_id}/files/gpu.csv?offset={sent}"
        sent = requests.put(path, data=content[sent:end]).json()["size"]

    send_up_to(6_000)
    page = visit(f"{site.url}/runs/{run_id}")
    drawn(page)
    asked = chart_requests(page)
    for rows in (6_010, 6_020, 6_030):
        send_up_to(rows)
        page.wait_for_function("end => wattline.chart().end === end", arg=rows - 1)
    assert '"Extend"' in asked[-1].response().text()
    assert points(page, 0) == points(visit(page.url), 0)


def test_a_long_file_is_drawn_while_it_is_read(visit, tmp_path):
    # The server reads slowly, until the test has seen a part.
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, time\n"
        "from wattline.data_loaders import reader\n"
        "reader.CHUNK_BYTES, read_chunks = 20_000, reader.read_chunks\n"
        "def slowly(*arguments):\n"
        "    for chunk in read_chunks(*arguments):\n"
        f"        time.sleep(0 if pathlib.Path({str(tmp_path / 'go')!r}).exists() else 0.3)\n"
        "        yield chunk\n"
        "reader.read_chunks = slowly\n"
    )
    (path := tmp_path / "gpu.csv").write_text(power_csv([100] * 200_001))
    with started(
        tmp_path / "data", path, env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    ) as server:
        page = visit(server.url)
        expect(page.locator(".chart")).to_contain_text("Not read yet")
        expect(page.locator(".chart")).to_contain_text("Only the first")
        assert wait_for(lambda: page.locator(".js-line").count())
        assert not page.locator(".tile").count()
        (tmp_path / "go").touch()
        assert drawn(page)["range"] == [0, 200_000]
        expect(page.locator(".chart")).not_to_contain_text("Not read yet")
        expect(page.locator("#tiles")).to_contain_text("5.556 kWh")
