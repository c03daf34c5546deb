"""The page in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.kit import marks, oracle
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.running import command, write_settings
from tests.review.browsing import assert_saved, box_of, labels, press

pytestmark = pytest.mark.slow


def test_edits_by_key_and_mouse_reach_the_next_run(page, serve, tmp_path):
    write_lerobot(tmp_path / "a", (12, 30, 10, 14, 20))
    settings = write_settings(tmp_path, {"a": "a"}, filter="success IS NOT false")
    (edits := tmp_path / "edits.yaml").write_text("# Mine.\n")
    client = serve(settings)
    ids = [row["id"] for row in client.rows()]
    page.goto(client.url)
    expect(page.locator("#built")).to_contain_text("Nothing is built yet")

    press(page, "d", "ArrowDown", "Enter")
    expect(page.locator("#clock")).to_contain_text("frame 0 / 29")
    press(page, *["ArrowRight"] * 3, "i")
    handle, bar = box_of(page.locator(".handle.stop")), box_of(page.locator("#timeline"))
    page.mouse.move(handle["x"] + 5, handle["y"] + 5)
    page.mouse.down()
    page.mouse.move(handle["x"] + 5 - bar["width"] / 3, handle["y"] + 5, steps=3)
    page.mouse.up()
    press(page, "ArrowDown", "f", "Escape")
    page.locator(".tick").nth(3).click()
    page.locator(".tick").nth(4).click(modifiers=["Shift"])
    page.get_by_role("button", name="Task…").click()
    expect(page.locator("#ask")).to_be_visible()
    page.keyboard.type("stack: the #2 cup\n")
    page.get_by_role("button", name="Cut…").click()
    page.get_by_label("Frames off the end").fill("2")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Drop").click()
    page.get_by_role("button", name="Undo").click()
    task = "stack: the #2 cup"
    wanted = {
        ids[0]: {"drop": True, "reviewed": True},
        ids[1]: {"frames": [3, 20]},
        ids[2]: {"success": False},
        ids[3]: {"task": task, "frames": [0, 12]},
        ids[4]: {"task": task, "frames": [0, 18]},
    }
    expect(page.locator("#toast")).to_have_text("Undone: Dropped 2 episodes.")
    assert_saved(edits, wanted)
    assert edits.read_text().startswith("# Mine.\n")
    expect(page.locator("#built")).to_contain_text("Edits to 5 episodes are not built yet")

    assert command("run", "-c", settings).code == 0
    merged = tmp_path / "build/merged/default"
    kept = [(2, range(3, 20)), (4, range(12)), (5, range(18))]
    wanted_rows = [(take, frame) for take, frames in kept for frame in frames]
    assert [tuple(s[:2]) for s in oracle.rows_of(merged)[STATE]] == wanted_rows
    assert [episode["tasks"] for episode in oracle.episodes_of(merged)] == [
        ["place"],
        [task],
        [task],
    ]
    oracle.assert_sound(merged)
    expect(page.locator("#built")).to_have_text("All edits are built.")
    expect(page.locator(".line").nth(2)).to_contain_text("filtered")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Report").click()
    expect(report.value.locator("h1")).to_contain_text("Passed")
    report.value.close()

    page.locator("#list").focus()
    press(page, "Escape", "Home", "k")
    expect(page.locator("#built")).to_contain_text("Edits to 1 episode are not built yet")


WATCH = """() => {
  window.seen = [];
  new MutationObserver(() => seen.push([
    Number(document.querySelector("#timeline").ariaValueNow),
    document.querySelectorAll(".lane .state")[2].textContent,
    [...document.querySelectorAll("canvas")].map((canvas) => canvas.toDataURL()),
  ])).observe(document.querySelector("#clock"), { childList: true });
}"""


def test_pictures_figures_and_cursor_agree_while_stepping_and_playing(page, serve, tmp_path):
    client = serve(write_lerobot(tmp_path / "a", (9, 60), codec="h264_b_frames"))
    page.goto(f"{client.url}/#episode={client.rows()[1]['id']}")
    expect(page.locator("#clock")).to_contain_text("frame 0 ")
    page.evaluate(WATCH)
    for key, frame in (("End", 59), ("ArrowLeft", 58), ("Shift+ArrowLeft", 48), ("Home", 0)):
        press(page, key)
        expect(page.locator("#clock")).to_contain_text(f"frame {frame} ")
    plot = page.locator(".lane .track").first
    box = box_of(plot)
    plot.click(position={"x": box["width"] * 20.5 / 60, "y": 5})
    expect(page.locator("#clock")).to_contain_text("frame 20 ")
    cursor = box_of(page.locator(".lane .now").last)
    assert cursor["x"] == pytest.approx(box["x"] + box["width"] * 20.5 / 60, abs=1)
    press(page, " ")
    expect(page.locator("#clock")).to_contain_text("frame 59 ")
    seen = page.evaluate("seen")
    assert len(seen) > 6  # Five by seeking, and as many in play as the machine can show.
    for frame, figure, urls in seen:
        images = [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls]
        shown = [marks.read_picture(np.asarray(image)[..., :3]) for image in images]
        assert (figure, shown) == (str(frame), [(2, frame)] * 2)


def test_a_finding_is_on_the_timeline_and_a_cut_fixes_it(page, serve, tmp_path):
    def spoil(episode, values):
        values["action"][16:18, 0] = 7 if episode == 1 else 0.5

    client = serve(write_lerobot(tmp_path / "a", (20, 20), columns=spoil))
    page.goto(client.url)
    expect(page.locator("#general")).to_contain_text("No run can pass")
    page.get_by_label("quarantined").check()
    labels(page).click()
    bar, mark = (box_of(page.locator(s)) for s in ("#timeline", "#timeline .mark.error"))
    assert (mark["x"] - bar["x"], mark["width"]) == pytest.approx(
        (bar["width"] * 0.8, bar["width"] * 0.1), abs=1
    )
    press(page, "k")
    expect(page.locator("#toast")).to_contain_text("still left out: action[0] is 7")
    page.locator("#findings").get_by_role("button", name="frames 16").click()
    press(page, "ArrowLeft", "o")
    expect(page.locator("#status")).to_contain_text("kept")
    expect(page.locator("#timeline .mark.error")).to_have_count(0)
    expect(page.get_by_text("No run can pass")).to_be_hidden()


def test_sorting_and_filters_decide_what_an_edit_reaches(page, serve, tmp_path):
    lengths = [10 + (7 * n) % 60 for n in range(60)]
    client = serve(write_lerobot(tmp_path / "a", lengths, per_file=60, cameras=()))
    ids = [row["id"] for row in client.rows()]
    page.goto(client.url)
    expect(page.locator(".line img.loaded").first).to_be_visible()
    assert labels(page).count() < 20
    for _ in range(2):
        page.get_by_role("columnheader").get_by_role("button", name="frames").click()
    expect(labels(page).first).to_have_text(f"a #{lengths.index(69)}")
    chart = box_of(page.get_by_role("img", name="frames"))
    page.mouse.move(chart["x"] + chart["width"] * 0.15, chart["y"] + 9)
    page.mouse.down()
    page.mouse.move(chart["x"] - 5, chart["y"] + 9)
    page.mouse.up()
    expect(page.get_by_label("frames to")).to_have_value("19")
    expect(page.locator("#count")).to_have_text("10 of 60 episodes")
    page.get_by_label("SQL condition").fill("frams > 12")
    press(page, "Enter")
    expect(page.locator("#sql-problem")).to_contain_text("frams")
    page.get_by_label("SQL condition").fill("frames > 12")
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("7 of 60 episodes")
    page.get_by_label("All", exact=True).check()
    page.get_by_label("Search").fill("pick")
    expect(page.locator("#count")).to_have_text("3 of 60 episodes")
    press(page, "Enter", "g", "d")
    assert_saved(
        tmp_path / "edits.yaml",
        {ids[lengths.index(n)]: {"drop": True, "reviewed": True} for n in (14, 16, 18)},
    )
    expect(page.locator(".card .excluded")).to_have_count(3)
    page.get_by_role("button", name="Clear filters").click()
    expect(page.locator("#count")).to_have_text("60 episodes")


def test_text_stays_text_and_an_editors_changes_show(page, serve, tmp_path):
    markup = "<img src=x onerror=alert(1)> & <b>bold</b>"
    data = write_lerobot(tmp_path / "a", tasks=(markup, "place"), names=(markup, "y", "z"))
    client, edits = serve(data), tmp_path / "edits.yaml"
    first, second, *_ = (row["id"] for row in client.rows())
    page.goto(client.url)
    expect(page.locator(".task").first).to_have_text(markup)
    edits.write_text(f"{second}: {{note: '{markup}'}}  # typed\n")
    expect(page.locator(".note")).to_have_text(markup)
    labels(page).first.click()
    expect(page.locator("#task")).to_have_text(markup)
    expect(page.locator("#plots")).to_contain_text(markup)
    assert page.locator("b, img[src=x]").count() == 0
    press(page, "s")
    assert_saved(edits, {second: {"note": markup}, first: {"success": True}})
    edits.write_text(broken := edits.read_text() + "oops: [\n")
    press(page, "d")
    expect(page.locator("#problems")).to_contain_text("The last change was not saved")
    expect(page.locator("#status .excluded")).to_have_count(0)
    assert edits.read_text() == broken
    page.go_back()
    expect(page.locator("#count")).to_have_text("4 episodes")
