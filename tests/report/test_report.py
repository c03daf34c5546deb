"""The page, as a browser shows it."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.kit.lerobot import FRONT, STATE, move_span, video_file, write_lerobot

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J{{ 7 * 7 }}"


@pytest.fixture
def opened(tmp_path, cli, page):
    """Merge, and open a copy of the page that has no other file beside it."""

    def run(*arguments, code=1):
        done = cli("merge", *arguments, "-o", tmp_path / "out")
        assert done.code == code, done.out + done.err
        shutil.copy(tmp_path / "out.report/index.html", tmp_path / "copy.html")
        page.goto((tmp_path / "copy.html").as_uri())
        return page

    return run


@pytest.mark.slow
def test_a_copy_is_whole_and_reads_on_a_phone_and_by_keyboard(tmp_path, opened, page):
    source = write_lerobot(
        tmp_path / "<b>bold & co", tasks=[HOSTILE], names=["<script>x", "y", "z"],
        columns=lambda episode, values: episode == 1 and values["action"].put(18, 3),
    )  # fmt: skip
    move_span(source, 2, file=0)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    opened(source)
    assert page.title() == "Failed · out · robomill report"
    assert f"robomill merge '{source}' -o {tmp_path / 'out'}" in page.inner_text("header")
    assert page.locator("header time").get_attribute("datetime").startswith("20")
    assert HOSTILE in page.locator(".tasks").text_content()
    assert "front 48 × 80" in page.inner_text("#sources")  # noqa: RUF001
    outside = (
        "script, h3 b, img:not([src^='data:']), a:not([href^='#'], #sights a), [title], svg title"
    )
    assert page.locator(outside).count() == 0
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{(tmp_path / 'copy.html').as_uri()}#finding-1")
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    links = page.eval_on_selector_all("a", "links => links.map(a => a.hash)")
    assert all(page.locator(link).count() == 1 for link in links)


def test_evidence_fits_the_fault(tmp_path, opened):
    def damage(episode, values):
        values["action"] = np.tile(values["action"], 7)
        if episode == 0:
            values["action"][5, 19] = 3
        if episode == 1:
            values[STATE][6:8, 3] = np.nan

    source = write_lerobot(tmp_path / "a", names=None, columns=damage)
    move_span(source, 2, file=0)
    page = opened(source)
    beyond, gap, video = (
        page.locator(".finding", has=page.locator("h3", has_text=code))
        for code in ("action-out-of-range", "not-finite", "video-overlap")
    )
    assert "action[19]. Frame 5 is shaded." in beyond.inner_text()
    assert (beyond.locator("polyline").count(), "limit 1" in beyond.text_content()) == (1, True)
    assert beyond.locator("img").evaluate("image => image.naturalWidth") == 80
    pieces = [line.get_attribute("points").split() for line in gap.locator("polyline").all()]
    assert list(map(len, pieces)) == [6, 7]
    assert "holds 27 frames. Episode 2 claims frames 0 to 9." in video.inner_text()
    assert (video.locator("polyline").count(), "at fault" in video.text_content()) == (0, True)


def test_evidence_shows_the_values_after_transforms(tmp_path, opened):
    source = write_lerobot(tmp_path / "a", [9], cameras=())
    page = opened(source, "--set", "transforms=[{scale: {feature: action, factor: 100}}]")
    assert "limit -1" in page.locator(".finding svg").text_content()


def test_a_missing_video_shows_no_other_camera(tmp_path, opened):
    source = write_lerobot(tmp_path / "a")
    video_file(source, 0, FRONT).unlink()
    page = opened(source)
    assert "episodes 0, 1" in page.locator(".finding").first.inner_text()
    assert page.locator(".finding img, .finding polyline").count() == 0


@pytest.mark.slow
def test_what_blocks_comes_before_hundreds_in_quarantine(tmp_path, opened):
    many = write_lerobot(
        tmp_path / "many", [3] * 720, cameras=(), per_file=400,
        columns=lambda episode, values: episode < 350 and values["action"].put(0, 2),
    )  # fmt: skip
    other = write_lerobot(tmp_path / "other", [4], 999, cameras=(), fps=10)
    page = opened(many, other, "--on-invalid", "quarantine")
    titles = page.locator(".finding h3").all_inner_texts()
    assert titles[:2] == ["feature-mismatch other", "action-out-of-range many · 350 episodes"]
    assert page.locator(".causes li").all_inner_texts() == titles[:1]
    assert "episodes 0-349" in page.inner_text("#finding-2")
    opened(many, "--on-invalid", "quarantine", "--max-bad-share", 0.1)
    assert page.inner_text("#finding-1 h3") == "too-many-bad many"


def test_ranges_are_of_kept_episodes_on_one_scale(tmp_path, opened):
    def reach(extremes):
        return lambda episode, values: values["action"].put(0, extremes.get(episode, 0))

    one = write_lerobot(tmp_path / "one", [9] * 12, cameras=(), columns=reach({3: 90, 7: 8}))
    two = write_lerobot(tmp_path / "two", [9], 20, cameras=(), columns=reach({0: -2}))
    page = opened(
        one, two, "--action-range", -99, 99, "--set", "exclude_episodes={one: [3]}", code=0
    )
    table = page.locator(".ranges").first
    assert table.locator(".ticks span").all_inner_texts() == ["-2", "8"]
    bars = table.locator("tbody").first.locator("tr")
    assert [row.locator("td").first.inner_text() for row in bars.all()] == ["one", "two"]
    track, first, second = (
        part.bounding_box() for part in (bars.locator(".track").first, *bars.locator("i").all())
    )
    assert second["x"] == pytest.approx(track["x"], abs=1)
    assert first["x"] + first["width"] == pytest.approx(track["x"] + track["width"], abs=1)
    assert page.locator("#outliers li").count() == 1
    assert "one, episode 7: action[0] (x) reaches 8" in page.inner_text("#outliers")


def test_the_episodes_worth_a_look_come_first_and_lead_to_the_review_page(tmp_path, opened, cli):
    def spoil(episode, values):
        values["action"][4, 1] = 8 if episode == 5 else values["action"][4, 1]

    source = write_lerobot(tmp_path / "a b", [9] * 7, columns=spoil, cameras=[FRONT])
    page = opened(source, "--action-range", -9, 9, code=0)
    expect(page.locator("#sights code").first).to_have_text(f"robomill review '{source}'")
    sight = page.locator("#sights .example").first
    expect(sight).to_contain_text("episode 5")
    expect(sight).to_contain_text("action[1] (y) reaches 8")
    expect(sight.locator(".plot")).to_contain_text("action[1] (y)")
    expect(sight.locator("img")).to_be_in_viewport()
    id_ = json.loads(cli("episodes", source, "--json").out)[5]["id"]
    assert sight.locator("a").get_attribute("href").endswith(f"/#episode={id_}")


def test_each_sources_values_stand_under_its_own_names(tmp_path, opened):
    def reach(_, values):
        values["action"][:] = 0.01 * values["action"] + [0.1, 0.2, 0.3]

    one = write_lerobot(tmp_path / "one", [9], cameras=(), columns=reach)
    two = write_lerobot(tmp_path / "two", [9], 5, cameras=(), columns=reach, names="zyx")
    table = opened(one, two).locator(".ranges").first
    rows = table.locator("tbody").filter(has_text="0 x").locator("tr")
    shown = [row.locator("td").all_inner_texts() for row in rows.all()]
    lows = [(source, round(float(span.split()[0]), 1)) for source, _, span in shown]
    assert lows == [("one", 0.1), ("two, at 2", 0.3)]


def test_task_text_does_not_steer_the_terminal(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [5], cameras=(), tasks=[HOSTILE])
    assert "\x1b" not in cli("info", source).out


@pytest.mark.slow
def test_the_page_stays_small_with_thousands_of_bad_episodes(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [2] * 2000, cameras=(), per_file=500)
    assert cli("merge", source, "-o", tmp_path / "out", "--action-range", 5, 6).code == 1
    page = (tmp_path / "out.report/index.html").read_text()
    assert len(page) < 40_000
    assert "episodes 0-1999" in page
