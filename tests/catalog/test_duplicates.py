"""Episodes whose rows and picture marks are equal, and whose pictures are not."""

import shutil

import numpy as np
import pytest

import robomill
from robomill import WindowDataset
from tests.kit import marks
from tests.kit.lerobot import FRONT, WRIST, write_lerobot
from tests.kit.oracle import decode, episodes_of
from tests.kit.running import materialized, write_settings


def _swapped_copy(source, target):
    shutil.copytree(source, target)
    front, wrist = target / "videos" / FRONT, target / "videos" / WRIST
    front.rename(target / "aside"), wrist.rename(front), (target / "aside").rename(wrist)
    return target


@pytest.fixture
def source(tmp_path):
    """The front camera shows takes 1 and 2, and the wrist camera takes 21 and 22."""
    source = write_lerobot(tmp_path / "in/a", [6, 7])
    shutil.rmtree(source / "videos" / WRIST)
    other = write_lerobot(tmp_path / "other", [6, 7], 21)
    (other / "videos" / WRIST).rename(source / "videos" / WRIST)
    return source


def test_swapped_cameras_are_no_duplicate_and_get_their_own_frames(tmp_path, source):
    _swapped_copy(source, tmp_path / "in/b")
    shutil.copytree(source, tmp_path / "in/c")
    materialized(write_settings(tmp_path, {"a": "in/*"}, on_duplicate="drop", frame_cache={}))
    merged = episodes_of(tmp_path / "build/merged/default")
    assert [episode["source_recording"] for episode in merged] == list("aabb")
    assert len({episode["episode_hash"] for episode in merged}) == 4
    items = WindowDataset(tmp_path / "build/training/train/default")
    takes = [marks.read_picture(item[FRONT][0])[0] for item in items]
    assert list(dict.fromkeys(takes)) == [1, 2, 21, 22]


def test_a_turned_copy_is_no_duplicate(tmp_path, source):
    sources = {"a": "in/a", "b": {"path": "in/a", "orientation": "rotate_180"}}
    materialized(write_settings(tmp_path, sources, on_duplicate="drop", frame_cache={}))
    items = WindowDataset(tmp_path / "build/training/train/default")
    assert len(items) == 26
    assert marks.read_picture(items[0][FRONT][0]) == (1, 0)
    assert marks.read_picture(np.rot90(items[13][FRONT][0], 2)) == (1, 0)


def test_validation_videos_follow_the_pictures(tmp_path, source):
    def left_camera(path):
        groups = {"default": {"tasks": "pick"}}
        materialized(write_settings(tmp_path, {"a": path}, valid_datasets=groups))
        (video,) = tmp_path.glob("build/videos/*/*/*.mp4")
        return marks.read_picture(decode(video)[1][0][:, :80])[0]

    assert left_camera(source) == 1
    assert left_camera(_swapped_copy(source, tmp_path / "swapped")) == 21


def _labelled(folder, label):
    def point(_, values):
        values["annotation.human.quality"] = values["task_index"] + 1

    return write_lerobot(folder, [6], cameras=(), tasks=["pick", label], columns=point)


def test_pointers_to_other_texts_make_no_duplicate(tmp_path):
    paths = [_labelled(tmp_path / str(at), text) for at, text in enumerate(["good", "bad", "bad"])]
    assert robomill.merge(paths, tmp_path / "out", on_duplicate="drop").episodes == 2
    rows = robomill.episodes(paths, on_duplicate="drop")
    assert [row.status for row in rows] == ["kept", "kept", "duplicate"]


@pytest.mark.parametrize(
    "change",
    [{"task": "wipe"}, {"transforms": [{"scale": {"feature": "reward", "offset": 1}}]}],
)
def test_a_changed_copy_of_our_own_output_with_pointers_is_no_duplicate(tmp_path, change):
    def columns(_, values):
        values["annotation.human.step"], values["reward"] = values["task_index"], np.zeros(6)

    source = write_lerobot(tmp_path / "a", [6], cameras=(), columns=columns)
    path = robomill.merge(source, tmp_path / "ours").path
    sources = {"a": {"path": path}, "b": {"path": path, **change}, "c": {"path": path}}
    rows = robomill.episodes(write_settings(tmp_path, sources, on_duplicate="drop"))
    assert [row.status for row in rows] == ["kept", "kept", "duplicate"]
