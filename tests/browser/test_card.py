"""The card that shows how a log is read, and the formats that remember its answers."""

from playwright.sync_api import expect

from tests.browser.pages import Site, click, drawn, points, row_titles, tile
from tests.serving import started

QUESTION = "Is this log read right?"


def twice(epochs, start=1):
    """Each epoch has two like lines, and nothing says that the second is the evaluation's."""
    return "".join(
        f"Epoch {e}\nloss {1 / e:.3f}\nloss {2 / e:.3f}\n" for e in range(start, start + epochs)
    )


def scores(word):
    return "".join(
        f"{word} step {n} loss {1 / n:.4f} auc {n / 100}\n"
        f"with {n + 2} coils on the rig the flux came to {n}.5\n"
        for n in range(1, 31)
    )


def wait_for_lines(page, title, labels):
    page.wait_for_function(
        """([title, labels]) => wattline.chart()?.meta.rows.some(
          (row) => row.title === title && row.lines.map((it) => it.label).join() === labels)""",
        arg=[title, ",".join(labels)],
    )


def kind(page, text):
    return page.locator(".kind", has_text=text)


def edit(page, label):
    page.locator("a.number", has_text=label).click()
    expect(page.locator(".pair:has([aria-expanded=true]) a")).to_contain_text(label)
    return page.locator(".editor")


def test_a_merged_curve_is_mended_once_for_all_later_logs(tmp_path, visit):
    with started(tmp_path / "data") as server:
        page = visit(Site(server.origin, tmp_path).add("first", {"train.log": twice(8)}))
        expect(page.get_by_role("heading", name=QUESTION)).to_be_visible()
        expect(tile(page, "Last train loss")).to_contain_text("16 points unchecked")
        kind(page, "loss").get_by_label("More about these lines").click()
        page.get_by_label("Divide these lines").select_option("place")
        kind(page, "place 2").locator("> .actions select").first.select_option("eval")
        wait_for_lines(page, "Loss", ["train", "eval"])
        click(page, "Yes, remember it")
        expect(page.locator(".check, .tile .badge")).to_have_count(0)
        page.close()

    with started(tmp_path / "data") as server:
        page = visit(Site(server.origin, tmp_path).add("later", {"b.txt": twice(4)}) + "?smooth=0")
        wait_for_lines(page, "Loss", ["train", "eval"])
        assert points(page, 0, 1) == [2, 1, 0.667, 0.5]
        expect(tile(page, "Best eval loss")).not_to_contain_text("unchecked")
        expect(page.locator(".check")).to_have_count(0)

        page.get_by_role("link", name="Edit eval loss").click()
        expect(page.locator(".editor").get_by_label("Split")).to_have_value("eval")
        page.locator(".check").get_by_role("link", name="Remembered formats").click()
        with page.expect_download() as coming:
            page.get_by_role("link", name="Download").click()
        assert "divide: place" in coming.value.path().read_text()
        click(page, "Forget")
        click(page, "Undo")
        click(page, "Forget")
        expect(page.get_by_text("Forgotten")).to_be_visible()
        page.go_back()
        expect(page.get_by_role("heading", name=QUESTION)).to_be_visible()
        page.close()


def test_numbers_are_drawn_renamed_and_hidden_on_a_phone(site, visit):
    page = visit(site.add("edited", {"train.log": scores("Phone")}), width=390)
    page.get_by_role("link", name="1 more kind of line, none drawn").click()
    edit(page, "1.5").get_by_label("This number is").select_option("curve")
    page.locator(".editor").get_by_label("Name").fill("<b>flux")
    page.keyboard.press("Enter")
    expect(kind(page, "coils").locator(".number.train")).to_contain_text("<b>flux")
    page.wait_for_function("() => wattline.chart().meta.rows.some((row) => /flux/.test(row.title))")
    page.get_by_label("Better").select_option("higher")
    expect(page.locator(".sending")).to_have_count(0)
    click(page, "Make it the main score")
    expect(tile(page, "Best train <b>flux")).to_contain_text("30.5")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    edit(page, "AUC").get_by_label("This number is").select_option("ignore")
    page.wait_for_function("() => wattline.chart().meta.rows.every((row) => row.title !== 'AUC')")
    page.locator("h1").click()
    expect(page.locator(".editor")).to_have_count(0)
    kind(page, "coils").get_by_role("link", name="30 lines").click()
    expect(page.locator(".log .selected mark.read")).to_have_text("1.5")


def test_the_card_works_by_keyboard_and_can_wait(site, visit):
    page = visit(site.add("keys", {"train.log": scores("Keys")}))
    drawn(page)
    number = page.locator("a.number", has_text="AUC")
    number.press("Space")
    expect(page.locator(".editor")).to_be_visible()
    for key in ("Tab", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(number).to_contain_text("eval AUC")
    expect(page.locator(".editor").get_by_label("Split")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".editor")).to_have_count(0)
    expect(number).to_be_focused()
    page.get_by_role("link", name="Later").press("Enter")
    expect(page.locator(".check")).to_have_count(0)
    tile(page, "Best eval AUC").get_by_role("link", name="unchecked").press("Enter")
    expect(page.get_by_role("heading", name=QUESTION)).to_be_in_viewport()


def test_a_log_with_no_curve_gets_its_first_on_the_card(site, visit):
    log = "".join(f"api_key=k3y{'a1' * 12} and the rig then came to {n}.5\n" for n in range(9))
    page = visit(site.add("none", {"rig.txt": log}))
    expect(page.locator(".check")).to_contain_text("No number is drawn yet")
    expect(page.locator(".check")).not_to_contain_text("k3y")
    edit(page, "0.5").get_by_label("This number is").select_option("curve")
    assert len(row_titles(page)) == 1
    click(page, "Yes, remember it")
    expect(page.locator(".check")).to_have_count(0)
    page.goto(f"{site.url}/formats")
    expect(page.locator(".pane")).to_contain_text("rig.txt")
    assert "k3y" not in page.content()


def test_the_stamp_and_a_guessed_direction_are_labelled(site, visit):
    log = "".join(f"14:02:1{n} Epoch {n} loss {1 / n:.3f} val flux: 0.{n}\n" for n in range(1, 9))
    page = visit(site.add("stamped", {"train.log": log}))
    expect(page.locator(".number").first).to_have_text("14:02:11time")
    expect(page.locator(".number").last).to_contain_text("higher is better?")


def test_a_workspace_of_unchecked_runs_asks_once(tmp_path, visit):
    with started(tmp_path / "data") as server:
        for name in ("one", "two", "three"):
            Site(server.origin, tmp_path).add(name, {"train.log": scores("Sweep")}, "sweep")
        page = visit(server.origin)
        expect(page.locator(".runs .badge", has_text="unchecked")).to_have_count(3)
        page.goto(f"{server.origin}/compare")
        expect(page.locator(".verdict")).to_contain_text("unchecked")
        page.get_by_role("link", name="Check the reading").click()
        click(page, "Yes, remember it")
        expect(page.locator(".check")).to_have_count(0)
        page.goto(f"{server.origin}/compare")
        expect(page.locator(".runs .best", has_text="0.3")).to_have_count(3)
        expect(page.locator(".workspace")).not_to_contain_text("unchecked")
        page.close()


def test_the_card_stays_open_while_a_run_grows(tmp_path, visit):
    (log := tmp_path / "watched" / "job" / "train.log").parent.mkdir(parents=True)
    log.write_text(scores("Live"))
    with started(tmp_path / "data", "--watch", tmp_path / "watched") as server:
        page = visit(server.origin)
        page.locator(".run-name").click()
        name = edit(page, "AUC").get_by_label("Name")
        name.fill("half typ")
        with log.open("a") as file:
            file.write("".join(f"Live step {n} val_top1 {n}.5\n" for n in (31, 32, 33)))
        expect(kind(page, "val_top1")).to_be_visible()
        expect(name).to_be_focused()
        page.keyboard.type("ed\n")
        expect(page.locator("a.number", has_text="half typed")).to_be_visible()
        page.close()


def test_the_main_scores_tile_gives_the_test_score_at_that_point(site, visit):
    table = "epoch,val_auc,test_auc\n1,0.5,0.9\n2,0.8,0.75\n3,0.7,0.85\n"
    page = visit(site.add("stated", {"history.csv": table}))
    expect(tile(page, "Best eval AUC")).to_contain_text("at epoch 2, test 0.75")
    expect(page.locator(".check, .tile .badge")).to_have_count(0)
