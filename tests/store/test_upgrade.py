"""tests/stored/format-1.zip holds generated recordings, and what commit 40d62b3 made of them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from robomill import WindowDataset, validation_datasets
from tests.kit import marks
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.oracle import assert_sound, episodes_of, read_json, snapshot
from tests.kit.running import materialized


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.zip", tmp_path)
    for stamp in tmp_path.rglob(".robomill.json"):  # An archive keeps no exact times.
        for name, (_, time) in read_json(stamp)["files"].items():
            os.utime(stamp.parent / name, ns=(time, time))
    return tmp_path


def _shown(dataset):
    items = dataset.__getitems__(range(len(dataset)))
    return [marks.read_picture(item[FRONT][-1]) for item in items]


def test_it_opens_and_passes_a_check_as_it_is(project, check):
    train = WindowDataset(project / "build/training/train/default")
    valid = validation_datasets(project / "build")["valid"]["default"]
    assert {take for take, _ in _shown(train) + _shown(valid)} == set(range(1, 9))
    assert check(project / "build/merged/default") == set()


def test_a_run_builds_on_it_and_keeps_it_as_the_first_version(project, cli):
    output, settings = project / "build", project / "robomill.yaml"
    before, split = snapshot(output), read_json(output / "splits.json")["embodiments"]["default"]
    hashes = [episode["episode_hash"] for episode in episodes_of(output / "merged/default")]
    reader, expected = (WindowDataset(output / "training/train/default") for _ in range(2))
    expected = _shown(expected)
    copy = shutil.copytree(output / "training/train/default", output / "training/train/mine")
    write_lerobot(project / "in/c", [8], 9, cameras=[FRONT])
    materialized(settings)

    assert assert_sound(output / "merged/default") == list(range(1, 10))
    assert [e["episode_hash"] for e in episodes_of(output / "merged/default")][:8] == hashes
    now = read_json(output / "splits.json")["embodiments"]["default"]["split"]
    assert [number for number in now["train"] if number < 8] == split["split"]["train"]
    old, new = (v["id"] for v in json.loads(cli("versions", "--json", "-c", settings).out))
    assert snapshot(output / "versions" / old) == before
    assert _shown(reader) == _shown(WindowDataset(copy)) == expected
    diff = json.loads(cli("diff", old, new, "--json", "-c", settings).out)
    assert [len(diff[kind]) for kind in ("added", "removed", "changed", "moved")] == [1, 0, 0, 0]
    assert list(diff["settings"]) == ["sources.a.path", "video.depth_max"]


def test_what_its_settings_no_longer_call_for_is_removed(project):
    (project / "robomill.yaml").write_text("sources: {a: {path: in/*, embodiment: arm}}")
    materialized(project / "robomill.yaml")
    tops = ("merged", "stats", "training", "videos")
    left = [name for name in snapshot(project / "build") if name.startswith(tops)]
    assert left
    assert all("/arm/" in name for name in left)
