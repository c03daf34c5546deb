"""The dataset card says what the dataset is, and keeps what people wrote in it."""

import html
import re

import pytest
from huggingface_hub import DatasetCard
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from robomill.core.errors import SettingsError
from robomill.report.card import _plain
from robomill.report.card_text import Card
from robomill.store import hub
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import read_json
from tests.kit.running import write_settings

TASK = "put <b>the</b> [cup](http://x.org) | on *it* for $$5$$ --> \\(x\\)"
THEIRS = """---
# Agreed with the lawyers.
license: other
license_name: lab-1.10
language: [no]
tags:
- kitchen
# For the viewer.
configs:
- config_name: small
  data_files: small.parquet
---
# Cups

Recorded in *March*.
"""
OF_0_2 = """---
task_categories: [robotics]
tags: [LeRobot, robomill]
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# default

Mine, above.

9 episodes and 99 frames in LeRobot v3.0, checked and merged by robomill 0.2.0.

## Sources

| Source | Format | Episodes | Hub repo | Commit or fingerprint |
|---|---|---|---|---|
| old | LeRobot v3.0 | 9 |  | 0123 |

## Checks

This dataset passed `sequential_timestamps`, `valid_frame_indices` and `action_bounds`.

- Warnings of `idle-ends` in the sources: 77

Mine, below.
"""


def rendered(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Return a function that publishes, and gives what turns the repo's card into the new one."""
    cards = []

    def upload(folder, target, earlier, card):
        cards.append((card, read_json(folder / "meta/stats.json")))
        return "commit"

    def run(license=None, **more):
        target = {"default": {"repo": "lab/out", "license": license}}
        run_steps(write_settings(tmp_path, {"a": "a"}, publish=target, videos=False, **more))
        return cards[-1]

    monkeypatch.setattr(hub, "upload", upload)
    return run


def test_the_card_describes_the_dataset(tmp_path, publish):
    source = write_lerobot(tmp_path / "a", tasks=(TASK, "pour"), cameras=[FRONT])
    (source / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    (tmp_path / "lab.py").write_text("def is_tidy(episode): pass")
    groups = {"seen": {"default": {"tasks": "pour"}}}
    write, _ = publish("CC-BY-4.0", valid_datasets=groups, checks=["lab.py:is_tidy"])
    card = DatasetCard(write(b""))
    data = card.data.to_dict()
    assert (data["license"], data["task_categories"]) == ("cc-by-4.0", ["robotics"])
    assert [own["split"] for own in data["configs"][0]["data_files"]] == ["train", "valid_seen"]
    page = rendered(card.text)
    rows = [
        list(map(html.unescape, re.findall("<td>(.*)</td>", row))) for row in page.split("<tr>")
    ]
    assert [TASK, "2"] in rows
    assert ["action", "float32", "3", "x, y, z"] in rows
    assert [FRONT, "video", "48 x 80 x 3"] in [row[:3] for row in rows]
    assert ["valid_seen", "2", "3"] in rows
    assert next(row for row in rows if row[:1] == ["a"])[-2] == "apache-2.0"
    for text in ("4 episodes and 51 frames at 30 fps", "cc-by-4.0", "action_bounds", "is_tidy"):
        assert text in page
    for text in ("<b>", "<a ", "<em>", "elative", str(tmp_path)):
        assert text not in page


def test_the_card_says_when_the_stats_are_those_of_relative_actions(tmp_path, publish):
    write_lerobot(tmp_path / "a", cameras=())
    windows = {"horizon": 4, "n_obs_steps": 1, "n_action_steps": 2}
    _, absolute = publish(windows=windows)
    write, relative = publish(windows=windows, normalization={"relative_actions": True})
    assert relative == read_json(tmp_path / "build/stats/default/stats_relative.json") != absolute
    assert "`meta/stats.json` describes relative actions" in write(b"")
    assert "--policy.use_relative_actions=true --policy.chunk_size=4" in write(b"")
    long = windows | {"horizon": 20}
    write, stats = publish(windows=long, normalization={"relative_actions": True})
    assert (stats, "elative" in write(b"")) == (absolute, False)


def test_the_card_claims_no_check_that_was_taken_away(tmp_path, publish):
    write_lerobot(tmp_path / "a", cameras=())
    (tmp_path / "lab.py").write_text("def is_tidy(episode): pass")
    assert "is_tidy" in publish(checks=["lab.py:is_tidy"])[0](b"")
    assert "is_tidy" not in publish()[0](b"")


def test_what_people_wrote_stays_through_later_uploads(tmp_path, publish):
    write_lerobot(tmp_path / "a", cameras=())
    write, _ = publish()
    first = write(THEIRS.encode())
    assert write(first.encode()) == first
    assert write(b"\xef\xbb\xbf" + THEIRS.replace("\n", "\r\n").encode()) == first
    for line in THEIRS.splitlines():
        assert line in first.splitlines()
    data = DatasetCard(first).data.to_dict()
    assert data["tags"] == ["kitchen", "LeRobot", "robomill"]
    assert [own["config_name"] for own in data["configs"]] == ["small", "default"]
    inside = "## Robot\n\n```\nso101\n```"
    edited = first.replace("## Features", f"{inside}\n\n## Features") + "\n## Cite us\n"
    write, _ = publish("mit", filter="episode < 3")
    second = write(edited.encode())
    assert ("4 episodes and" in second, second.count("3 episodes and")) == (False, 1)
    assert second.index("*March*") < second.index("## Checks") < second.index(inside)
    assert second.endswith(f"{inside}\n\n## Cite us\n")
    assert (DatasetCard(second).data.license, write(second.encode())) == ("mit", second)
    upgraded = write(OF_0_2.encode())
    assert upgraded.index("Mine, above.") < upgraded.index("## Tasks") < upgraded.index("Mine, bel")
    assert not any(
        stale in upgraded for stale in ("99 frames", "| old |", ": 77", "dataset passed")
    )
    for broken in (b"---\nlicense: [\n---\n", b"---\n- a\n---\n", b"caf\xe9"):
        with pytest.raises(SettingsError, match="cannot be kept"):
            write(broken)


@pytest.mark.parametrize(
    "head",
    [
        "",
        "# Only this.\n",
        "{tags: a, x: 1}\n",
        "x: &t [a]\ntags: *t\n",
        "  tags:\n  x: 1\n",
        "tags: |\n  a\nx: 1\n",
    ],
)
def test_front_matter_of_any_form_keeps_its_values(head):
    card = Card.parse(f"---\n{head}---\nText".encode())
    renewed = Card.parse(card.renewed({"tags": ["b"]}, "title", ["line"]).encode())
    assert renewed.metadata == card.metadata | {"tags": ["b"]}


@settings(max_examples=150)
@given(st.text("a1 \n\\`*_[]()<>|~&#$!:/-;=", min_size=1).filter(str.strip))
@example("&lt; __a__ a_b \\| <!-- www.x.org")
def test_any_text_stays_text_in_a_table(text):
    cell = _plain(text)
    (shown,) = re.findall("<td>(.*)</td>", rendered(f"| h |\n|---|\n| {cell} |"))
    assert ("<" in shown, html.unescape(shown)) == (False, " ".join(text.split()))
    assert not re.search(r"\$|\\\\\(", cell)
