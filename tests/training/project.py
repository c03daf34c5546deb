"""A generated project with two embodiments and their validation groups."""

import numpy as np

from tests.kit import marks
from tests.kit.formats import write_robomimic
from tests.kit.lerobot import FRONT, STATE, WRIST, write_lerobot
from tests.kit.running import materialize, write_settings

SOURCES = {"a": {"path": "a", "embodiment": "arm"}, "b": {"path": "b.hdf5", "embodiment": "sim"}}
GROUPS = {
    "seen": {"arm": {"fraction": 0.3}, "sim": {"split": "valid"}},
    "new": {"arm": {"tasks": ["wipe"]}},
}


def record(folder):
    write_lerobot(
        folder / "a",
        [20, 9, 25, 18, 5, 22, 17, 21],
        tasks=["pick", "place", "stack", "wipe"],
        codec="h264_b_frames",
    )
    write_robomimic(folder / "b.hdf5", first_take=20)


def settings_of(folder, **more):
    usual = {"valid_datasets": GROUPS, "merge": {"video_file_mb": 0.008}}
    return write_settings(folder, SOURCES, **usual | more)


def run_project(folder, **more):
    return materialize(settings_of(folder, **more))


def assert_item(dataset, item, cameras=(FRONT, WRIST)):
    take, frames = np.rint(dataset.unnormalize(STATE, item[STATE])[:, :2]).astype(int).T
    actions = dataset.unnormalize("action", item["action"]) + item.get("action_origin", 0)
    np.testing.assert_allclose(actions, marks.actions(take[0], 30)[frames], atol=1e-4)
    assert (np.diff(frames[~item["action_is_pad"]]) == 1).all()
    assert item["action_is_pad"].sum() == (np.diff(frames) == 0).sum()
    for camera in cameras:
        assert list(map(marks.read_picture, item[camera])) == [
            (take[0], frame) for frame in frames[:2]
        ]
    return int(take[0]), int(frames[1])
