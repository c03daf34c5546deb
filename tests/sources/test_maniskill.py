import json

import h5py
import numpy as np

from tests.kit import marks, recorders
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import cameras_of, findings_of, pictures_of, read_all


def test_each_action_meets_the_observation_before_it(tmp_path, merge, cli):
    path = recorders.write_maniskill(tmp_path / "in/trajectory.h5", failed=[2])
    merged = merge(tmp_path / "in")
    assert (assert_sound(merged), cameras_of(merged)) == ([1, 3, 11], ["base_camera"])
    np.testing.assert_array_equal(rows_of(merged)["observation.state"][:6], marks.states(1, 6))
    assert set(tasks_of(merged)) == {"PickCube-v1"}
    assert [(e.fps, e.success) for e in read_all(path)] == [(20, True), (20, False), (20, True)]
    assert findings_of(cli, tmp_path / "in", "data-unread") == []


def test_a_change_of_the_json_file_is_seen(tmp_path, merge):
    path = recorders.write_maniskill(tmp_path / "in/trajectory.h5")
    merge(path)
    index = path.with_suffix(".json")
    index.write_text(index.read_text().replace("PickCube", "PushCube"))
    assert set(tasks_of(merge(path))) == {"PushCube-v1"}


def test_depth_and_the_simulators_state_lose_their_last_row_too(tmp_path):
    path = recorders.write_maniskill(tmp_path / "a.h5", [(0, 6)])
    with h5py.File(path, "r+") as file:
        depths = np.arange(7, dtype="i2").reshape(7, 1, 1, 1) * np.ones((16, 16, 1), "i2")
        file["traj_0/obs/sensor_data/base_camera/depth"] = depths
    assert [picture[0, 0] for picture in pictures_of(path)["base_camera_depth"]] == list(range(6))
    assert len(read_all(path, keep="env_states")[0].rows["env_states.actors.cube"]) == 6


def test_files_that_do_not_belong_together_are_named(tmp_path, check):
    path = recorders.write_maniskill(tmp_path / "a.h5", [(0, 6), (1, 6)])
    index = {"episodes": [{"episode_id": 0, "elapsed_steps": 9}]}
    path.with_suffix(".json").write_text(json.dumps(index))
    assert check(path) == {("length-mismatch", 0)}
    assert ("metadata-differs", None) in check(path, severity="warning")
