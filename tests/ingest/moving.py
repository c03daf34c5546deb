"""A generated arm whose action is a position or a step, and what a merge says of it."""

import numpy as np
import pytest

import robomill
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.motions import motion
from tests.kit.oracle import read_json

COUNT = 60


def moved(root, kind, first=0, gain=1.0, names=None, episodes=3, more=lambda values: None):
    """Three joints and a gripper at 30 fps. The state moves by `gain` times each delta."""

    def columns(episode, values):
        path = motion(first + episode, COUNT + 1) / 4
        gripper = np.where(np.arange(COUNT) < 30, -1, 1)[:, None]
        arm = path[1:] if kind == "absolute" else np.diff(path, axis=0) / gain
        values["action"] = np.hstack([arm, gripper]).astype(np.float32)
        values[STATE] = np.hstack([path[:-1], 0.04 * gripper]).astype(np.float32)
        more(values)

    return write_lerobot(root, [COUNT] * episodes, cameras=(), names=names, columns=columns)


def stored(root, key="action", field="action_type"):
    dimensions = read_json(root / "meta/robomill.json")["meanings"][key]["dimensions"]
    return [dimension.get(field) for dimension in dimensions]


def refusal(*arguments, **options):
    with pytest.raises((robomill.CheckFailed, robomill.SettingsError)) as failure:
        robomill.merge(*arguments, **options)
    return str(failure.value)
