"""A review in a real browser: what each key reaches, and what the page then shows."""

import re

import pytest
from playwright.sync_api import expect

from tests.kit.lerobot import video_file, write_lerobot
from tests.kit.running import wait_for
from tests.review.browsing import assert_saved, box_of, holding, labels, press

pytestmark = pytest.mark.slow

SOURCE = "lerobot_v21_a_humanoid_in_the_upstairs_kitchen"
LENGTHS = (30, 32, 34, 36, 38, 40)
DROPPED = {"drop": True, "reviewed": True}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return write_lerobot(tmp_path_factory.mktemp("reviewing") / SOURCE, LENGTHS, cameras=())


@pytest.fixture
def ids(page, serve, recordings):
    client = serve(recordings)
    page.goto(client.url)
    expect(labels(page)).to_have_count(len(LENGTHS))
    return [row["id"] for row in client.rows()]


@pytest.fixture
def edits(tmp_path):
    return tmp_path / "edits.yaml"


def test_keep_is_saved_counted_and_filtered_by(page, ids, edits):
    press(page, "k", "ArrowDown", "d")
    assert_saved(edits, {ids[0]: {"reviewed": True}, ids[1]: DROPPED})
    page.reload()
    expect(page.locator("#reviewed")).to_have_text("2 of 6 reviewed")
    page.get_by_label("not reviewed").check()
    expect(labels(page)).to_have_text([f"{SOURCE} #{n}" for n in (2, 3, 4, 5)])


def test_an_edit_of_several_changes_only_what_was_typed(page, ids, edits):
    edits.write_text(f"{ids[0]}: {{frames: [4, 30], task: mine, note: first}}\n")
    expect(page.locator(".note")).to_have_text("first")
    press(page, "a", "c")
    expect(page.get_by_label("Frames off the start")).to_have_attribute("placeholder", "mixed")
    page.get_by_label("Frames off the end").fill("2")
    press(page, "Enter")
    for key, name in (("t", "Task"), ("n", "Note")):
        press(page, key)
        expect(page.locator("#ask").get_by_label(name)).to_have_attribute("placeholder", "mixed")
        press(page, "Enter")
    press(page, "s")
    wanted = {
        id_: {"frames": [0, n - 2], "success": True} for id_, n in zip(ids, LENGTHS, strict=True)
    }
    wanted[ids[0]] |= {"frames": [4, 28], "task": "mine", "note": "first"}
    assert_saved(edits, wanted)
    press(page, "n")
    page.get_by_role("button", name="Remove").click()
    del wanted[ids[0]]["note"]
    assert_saved(edits, wanted)


@pytest.mark.parametrize("order", ["episode", "status"])
def test_an_edited_row_stays_under_the_cursor(page, ids, edits, order):
    page.get_by_label("kept").check()
    page.locator("#sort").select_option(order)
    page.get_by_role("button", name="Drop").dblclick(delay=150)
    expect(page.locator(".line").first).to_contain_text("excluded")
    press(page, "ArrowDown", "d")
    expect(page.locator(".line").nth(1)).to_contain_text("excluded")
    press(page, "ArrowDown", "k")
    assert_saved(edits, {ids[0]: DROPPED, ids[1]: DROPPED, ids[2]: {"reviewed": True}})
    page.get_by_role("button", name="Ascending").click()
    expect(labels(page)).to_have_count(4)


def test_down_on_the_speed_control_changes_only_the_speed(page, ids):
    press(page, "Enter")
    expect(page.locator("#clock")).to_contain_text("frame 0 ")
    page.get_by_label("Speed").focus()
    press(page, "ArrowDown", "ArrowDown", "ArrowRight")
    expect(page.locator("#clock")).to_contain_text("frame 1 / 29")
    expect(page.get_by_label("Speed")).to_have_value("4")


def test_a_reload_keeps_the_order_the_filters_and_the_place(page, ids):
    page.locator("#sort").select_option("frames")
    page.get_by_role("button", name="Ascending").click()
    page.get_by_label("not reviewed").check()
    page.get_by_label("frames from").fill("32")
    page.get_by_label("SQL condition").fill("frames <> 38")
    press(page, "Enter")
    expect(labels(page)).to_have_count(4)
    page.get_by_label("Search").fill("kitchen")
    press(page, "Enter", "ArrowDown", "k", "g")
    expect(page.locator("#reviewed")).to_contain_text("1 of")
    expect(page).to_have_url(re.compile(f"layout=grid&at={ids[3]}"))
    page.reload()
    expect(labels(page)).to_have_text([f"{SOURCE} #{n}" for n in (5, 3, 2, 1)])
    expect(page.locator(".card.cursor")).to_contain_text("#3")
    expect(page.get_by_label("Search")).to_have_value("kitchen")
    press(page, "Enter", "ArrowDown")
    expect(page).to_have_url(re.compile(f"episode={ids[2]}"))
    page.reload()
    expect(page.locator("#place")).to_have_text("2 of 3")
    press(page, "Escape")
    expect(page.locator(".card.cursor")).to_contain_text("#2")


def test_a_long_source_is_shortened_and_never_the_number(page, ids):
    def hidden_width(part):
        """A part that was just drawn anew has no width at all."""
        measure = "(own) => own.isConnected && [own.scrollWidth - own.clientWidth]"
        return wait_for(lambda: name.locator(part).evaluate(measure), part, 30, 0.05)[0]

    name = labels(page).nth(3)
    for layout in ("table", "grid"):
        whole, number = box_of(name.locator("..")), box_of(name.locator(".number"))
        assert number["x"] + number["width"] <= whole["x"] + whole["width"], layout
        assert hidden_width(".source") > 0
        assert hidden_width(".number") == 0
        press(page, "g")


def test_a_fault_of_the_video_is_on_the_timeline(page, serve, tmp_path):
    video_file(write_lerobot(tmp_path / "a", (12, 12), per_file=1), 1).unlink()
    client = serve(tmp_path / "a")
    page.goto(f"{client.url}/#episode={client.rows()[1]['id']}")
    expect(page.locator("#timeline .mark.error")).to_have_text("video-missing")


def test_a_save_error_goes_with_its_cause(page, ids, edits):
    edits.write_text("oops: [\n")
    press(page, "d")
    expect(page.locator("#problems")).to_contain_text("The last change was not saved")
    edits.write_text("")
    expect(page.locator("#problems")).to_be_empty()
    expect(page.locator("#toast")).to_contain_text("Repeat the change")


def test_rows_and_sql_follow_an_edit_without_a_new_catalog(page, ids, edits):
    edits.write_text(f"{ids[0]}: {{frames: [0, 15], task: mine, success: true}}\n")
    row = page.locator(".line").first
    expect(row).to_contain_text("mine")
    expect(row).not_to_contain_text("…")  # The catalog has been loaded with the edit.
    with holding(page, "state"):
        pass
    press(page, "r")
    expect(row).to_contain_text(re.compile(r"pickkept.*301\.00…"))
    expect(row).not_to_contain_text("success")
    press(page, "d")
    expect(row.locator(".tag").first).to_have_text("excluded")
    page.get_by_label("SQL condition").fill("status = 'excluded' AND reviewed")
    press(page, "Enter")
    expect(labels(page)).to_have_text([f"{SOURCE} #0"])


def test_text_typed_for_a_dialog_that_awaits_a_save_is_no_command(page, ids, edits):
    with holding(page, "act") as held:
        press(page, "k", "t", "d")
    expect(page.locator("#built")).to_have_text("Saving…")
    held[0].continue_()
    expect(page.locator("#ask")).to_be_visible()
    press(page, "Escape", "s")
    assert_saved(edits, {ids[0]: {"reviewed": True, "success": True}})


def test_a_click_counts_though_a_save_ends_during_it(page, ids):
    with holding(page, "act") as held:
        press(page, "k")
    page.locator(".tick").nth(3).hover()
    page.mouse.down()
    held[0].continue_()
    expect(page.locator("#built")).not_to_have_text("Saving…")
    page.mouse.up()
    expect(page.locator("[aria-selected=true] .name")).to_have_text([f"{SOURCE} #3"])


def test_a_late_answer_to_an_earlier_condition_changes_no_row(page, ids, edits):
    with holding(page, "where") as held:
        page.get_by_label("SQL condition").fill("frames < 36")
        press(page, "Enter")
    page.get_by_label("SQL condition").fill("frames = 40")
    press(page, "Enter")
    expect(labels(page)).to_have_count(1)
    with page.expect_request_finished(lambda request: request == held[0].request):
        held[0].continue_()
    press(page, "Escape", "a", "d")
    assert_saved(edits, {ids[5]: DROPPED})


def test_shift_and_up_shrinks_a_selection(page, ids):
    press(page, "End", "x", "Home", "ArrowDown", *["Shift+ArrowDown"] * 4)
    expect(page.locator("#targets")).to_have_text("5 selected")
    press(page, *["Shift+ArrowUp"] * 3)
    chosen = page.locator("[aria-selected=true] .name")
    expect(chosen).to_have_text([f"{SOURCE} #{n}" for n in (1, 2, 5)])


def test_a_cut_past_its_other_end_is_refused_in_words(page, ids, edits):
    press(page, "Enter")
    expect(page.locator("#clock")).to_contain_text("frame 0 ")
    press(page, "Shift+ArrowRight", "i", "Home", "o")
    expect(page.locator("#toast")).to_contain_text("Nothing was cut")
    assert_saved(edits, {ids[0]: {"frames": [10, 30]}})
