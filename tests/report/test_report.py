from tests.kit.lerobot import move_span, write_lerobot

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J{{ 7 * 7 }}"


def test_the_page_shows_the_verdict_evidence_and_timelines_offline(tmp_path, cli, page):
    source = write_lerobot(
        tmp_path / "<b>bold & co", tasks=[HOSTILE], names=["<script>x", "y", "z"],
        columns=lambda episode, values: episode == 1 and values["action"].put(20, 3),
    )  # fmt: skip
    move_span(source, 2, file=0)
    assert cli("merge", source, "-o", tmp_path / "out").code == 1
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out.report/index.html").as_uri())
    assert page.locator("main > :first-child h1").inner_text() == "Failed"
    card = page.locator(".finding", has_text="action-out-of-range")
    assert "<b>bold & co · episode 1" in card.inner_text()
    assert card.locator("img").evaluate("image => image.naturalWidth") == 80
    assert card.locator("svg polyline").count() == 3
    assert page.locator(".timeline").count() == 4
    assert (
        page.locator(".timeline")
        .first.locator("rect[fill='#d92d20']")
        .text_content()
        .startswith("episode 2")
    )
    assert HOSTILE in page.locator(".tasks").text_content()
    assert page.locator("script, h3 b, img:not([src^='data:'])").count() == 0
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []


def test_task_text_does_not_steer_the_terminal(tmp_path, cli):
    assert (
        "\x1b"
        not in cli("info", write_lerobot(tmp_path / "a", [5], cameras=(), tasks=[HOSTILE])).out
    )


def test_the_page_stays_small_with_ten_thousand_bad_episodes(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [2] * 10_000, cameras=(), per_file=500)
    assert cli("merge", source, "-o", tmp_path / "out", "--action-range", 5, 6).code == 1
    page = (tmp_path / "out.report/index.html").read_text()
    assert len(page) < 500_000
    assert "of 10,000 entries" in page
