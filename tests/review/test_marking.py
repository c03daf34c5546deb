"""Marks on the timeline, a finding's buttons and similar episodes, in a real browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from robomill.core.settings.edits import load_edits
from tests.kit import oracle
from tests.kit.carrying import carrying, ways_with, write_carrying
from tests.kit.lerobot import STATE, write_lerobot
from tests.review.browsing import assert_saved, box_of, press

pytestmark = pytest.mark.slow

FLIPPED, MISSES = 2, 17


def opened(page, client, episode):
    id_ = client.rows()[episode]["id"]
    page.goto(f"{client.url}/#episode={id_}")
    expect(page.locator("#clock")).to_contain_text("frame 0 ")
    return id_


def drag(page, part, first, last, count):
    lane, own = box_of(page.locator("#timeline")), box_of(part)
    for frame, button in ((first, page.mouse.down), (last, page.mouse.up)):
        x = own["x"] + 2 if frame is None else lane["x"] + lane["width"] * (frame + 0.5) / count
        page.mouse.move(x, own["y"] + 5, steps=2)
        button()


def answer(page, text):
    expect(page.locator("#ask")).to_be_visible()
    page.keyboard.type(f"{text}\n")
    expect(page.locator("#marks, #edited").filter(has_text=text).first).to_be_visible()


def test_a_take_that_is_split_and_labelled_comes_out_so(page, serve, merge, tmp_path):
    source, edits = write_lerobot(tmp_path / "a", (60, 12)), tmp_path / "edits.yaml"
    id_ = opened(page, serve(source), 0)
    press(page, *["Shift+ArrowRight"] * 2, "e")
    answer(page, "lift")
    drag(page, page.locator(".track.segments"), 30, 55, 60)
    answer(page, "pour")
    drag(page, page.locator(".segments .stretch").last.locator(".edge").first, None, 25, 60)
    press(page, "Home", "ArrowRight", "m", "Shift+ArrowRight", "b")
    answer(page, "reach")
    drag(page, page.locator(".track.labels"), 28, 18, 60)
    answer(page, "is_intervention")
    press(page, "h")
    answer(page, "night shift")
    press(page, "p")
    page.get_by_role("textbox", name="Paraphrases").fill("raise it\n\nhoist it")
    press(page, "Control+Enter")
    segments = [{"frames": [0, 21], "task": "lift"}, {"frames": [25, 56], "task": "pour"}]
    wanted = {"segments": segments, "subtasks": [{"frames": [1, 12], "text": "reach"}]}
    wanted |= {"labels": {"is_intervention": [[18, 29]]}, "tags": ["night shift"]}
    assert_saved(edits, {id_: wanted | {"paraphrases": ["raise it", "hoist it"]}})

    merged = merge(source, "--set", f"edits={edits}")
    rows = oracle.rows_of(merged)
    assert [e["tasks"] for e in oracle.episodes_of(merged)] == [["lift"], ["pour"], ["place"]]
    assert rows[STATE][np.ravel(rows["is_intervention"]), 1].tolist() == [
        18,
        19,
        20,
        25,
        26,
        27,
        28,
    ]

    page.locator(".subtasks .stretch").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".subtasks .stretch")).to_have_count(0)
    press(page, "Escape")
    page.get_by_role("link", name="a #0.2").click()
    expect(page.locator("#clock")).to_contain_text("frame 25 ")
    expect(page.locator("#edited")).to_contain_text("A segment of a #0")


@pytest.fixture(scope="module")
def carried(tmp_path_factory):
    def flip(episode, values):
        values["action"][:, 1] *= -1 if episode == FLIPPED else 1

    ways = ways_with(24, misses=[MISSES])
    return write_carrying(tmp_path_factory.mktemp("marking") / "a", ways, flip)


def test_one_key_accepts_the_proposed_boundaries(page, serve, carried, tmp_path):
    id_ = opened(page, serve(carried), 0)
    expect(page.locator("[data-command=accept]")).to_be_visible()
    proposed = page.locator(".proposed").count()
    press(page, "a")
    expect(page.locator(".subtasks .stretch")).to_have_count(proposed + 1)
    starts = [own.frames[0] for own in load_edits(tmp_path / "edits.yaml")[id_].subtasks]
    assert carrying(0)[0][:, 2].argmax() in starts
    press(page, "u", "Shift+A")
    expect(page.locator(".segments .stretch")).to_have_count(proposed + 1)
    expect(page.locator(".subtasks .stretch")).to_have_count(0)


def test_it_says_why_curate_leaves_one_out_and_keep_overrules(page, serve, carried, tmp_path):
    id_ = opened(page, serve(carried, curate="drop"), MISSES)
    expect(page.locator("#harm")).to_contain_text(
        "curate leaves it out for episode-inconsistent in"
    )
    expect(page.locator("#timeline .mark")).to_have_text("episode-inconsistent")
    expect(page.locator("#findings")).to_contain_text("press Keep")
    assert not {"edits", "`drop:", "exclude_episodes"} & {*page.inner_text("#findings").split()}
    press(page, "k")
    expect(page.locator("#status .tag").first).to_have_text("kept")
    assert_saved(tmp_path / "edits.yaml", {id_: {"drop": False, "reviewed": True}})


def test_one_button_corrects_an_episode(page, serve, carried, merge, tmp_path):
    opened(page, serve(carried), FLIPPED)
    expect(page.locator("#harm")).to_contain_text("would leave it out for action-mismatch")
    page.locator("#findings .bar button").first.dblclick()
    expect(page.locator("#edited")).to_contain_text("Corrected")
    expect(page.locator("#findings")).to_be_empty()
    rows = oracle.rows_of(merge(carried, "--set", f"edits={tmp_path / 'edits.yaml'}"))
    actions = rows["action"][np.ravel(rows["episode_index"]) == FLIPPED]
    np.testing.assert_allclose(actions, carrying(FLIPPED)[0], atol=0.05)


def test_similar_episodes_are_listed_and_open(page, serve, tmp_path):
    ways = ways_with(8, homes=[1, 5])
    opened(page, serve(write_carrying(tmp_path / "a", ways, shown=3)), 1)
    page.get_by_text("Similar episodes").click()
    expect(page.locator(".alike .name").first).to_have_text("a #5")
    page.locator(".alike").first.click()
    expect(page.locator("#label")).to_have_text("a #5")
    expect(page.locator(".alike .name").first).to_have_text("a #1")
