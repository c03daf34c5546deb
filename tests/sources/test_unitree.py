import json

import numpy as np
import pytest

from tests.kit import marks, recorders
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import cameras_of, read_all, unread_in


def edit(folder, change):
    about = json.loads((folder / "data.json").read_text())
    change(about["data"])
    (folder / "data.json").write_text(json.dumps(about))


def test_arms_come_before_hands(tmp_path, merge, cli):
    for take in (2, 10):
        folder = recorders.write_unitree(tmp_path / f"in/episode_{take:04d}", take)
    merged = merge(tmp_path / "in")
    assert (assert_sound(merged), cameras_of(merged)) == ([2, 10], ["color_0"])
    np.testing.assert_array_equal(rows_of(merged)["action"][:6], marks.actions(2, 6))
    assert (set(tasks_of(merged)), unread_in(cli, tmp_path / "in")) == ({"pass it"}, [])
    (episode,) = read_all(folder)
    assert (episode.names["action"], episode.success) == (
        ["pitch", "right_arm_0", "left_ee_0"],
        True,
    )


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda rows: rows.pop(2), "frame-index"),
        (lambda rows: rows[2]["colors"].clear(), "unreadable"),
        (lambda rows: rows[2]["colors"].update(color_0="colors/none.jpg"), "file-missing"),
        (lambda rows: rows[2]["colors"].update(color_0="../other.jpg"), "path-outside"),
        (lambda rows: rows[2]["actions"]["left_ee"].update(qpos=[]), "unreadable"),
        (lambda rows: rows.clear(), "empty-episode"),
    ],
)
def test_damage_is_named(tmp_path, check, change, code):
    edit(recorders.write_unitree(tmp_path / "episode_0007", 1), change)
    assert check(tmp_path / "episode_0007") == {(code, 7)}


def test_a_killed_recorder_leaves_a_cut_file(tmp_path, check):
    index = recorders.write_unitree(tmp_path / "episode_0007", 1) / "data.json"
    index.write_text(index.read_text().partition('], "rewards"')[0])
    assert check(tmp_path) == {("file-truncated", 7)}


def test_depth_in_jpeg_and_pictures_of_no_row_are_said_to_be_unread(tmp_path, cli):
    def add_depths(rows):
        for row in rows:
            row["depths"] = {"depth_0": "depths/0.jpg"}
        rows.pop()

    edit(recorders.write_unitree(tmp_path / "a", 1), add_depths)
    assert unread_in(cli, tmp_path / "a") == ["colors/000005_color_0.jpg", "depths/depth_0"]
