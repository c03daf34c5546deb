import json

import h5py
import numpy as np

from tests.kit import marks, recorders
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import FPS, cameras_of, findings_of, read_all

WIDE = ("--set", "action_range=[-9, 9]")


def test_the_action_is_the_next_state(tmp_path, merge, cli):
    recorders.write_robotwin(tmp_path / "in", 3)
    merged = merge(tmp_path / "in", *FPS, *WIDE)
    assert (assert_sound(merged), cameras_of(merged)) == ([3], ["head_camera"])
    np.testing.assert_array_equal(rows_of(merged)["action"], marks.states(3, 8)[1:])
    assert set(tasks_of(merged)) == {"lift the pot"}
    assert findings_of(cli, tmp_path / "in", "data-unread", action_range=[-9, 9]) == []


def test_a_stated_action_keeps_the_last_frame_and_depth_is_in_millimetres(tmp_path):
    path = recorders.write_robotwin(tmp_path, 3)
    with h5py.File(path, "r+") as file:
        file["observation/head_camera/depth"] = np.full((8, 16, 16), 850.0)
    (episode,) = read_all(path, action="joint_action/vector")
    assert len(episode.rows) == 8
    assert episode.cameras["observation.images.head_camera_depth"].depth.unit == "mm"


def test_the_later_layout_holds_its_rate_and_task(tmp_path, merge):
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file.attrs["source_format"], file["data_format_version"] = "RoboTwin", "v1.0"
        file["instructions"], file["additional_info/frequency"] = json.dumps(["stack"]), 15
        for group, values in (("state", marks.states(2, 6)), ("action", marks.actions(2, 6))):
            file[f"{group}/left_arm_joint_states"] = values[:, :-1]
            file[f"{group}/left_ee_joint_states"] = values[:, -1:]
        file["vision/cam_head/colors"] = np.array(recorders.opencv_jpegs(marks.pictures(2, 6)))
        file["vision/cam_head/shape"] = [*marks.SIZE, 3]
    merged = merge(tmp_path / "episode_0.hdf5")
    assert (assert_sound(merged), cameras_of(merged)) == ([2], ["cam_head"])
    assert set(tasks_of(merged)) == {"stack"}
