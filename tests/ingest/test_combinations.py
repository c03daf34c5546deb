"""Edits, transforms, trims and resampling, used together."""

import numpy as np
import pandas as pd

import robomill
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.oracle import rows_of, tasks_of

POINTER = "annotation.human.step"


def shift(feature, frames):
    return {"shift": {"feature": feature, "frames": frames}}


def code(folder, text):
    (folder / "lab.py").write_text(f"from robomill import EpisodeArrays, Problem\n{text}")
    return f"{folder}/lab.py:own"


def pointed_at(merged):
    return list(pd.read_parquet(merged / "meta/tasks.parquet").index[rows_of(merged)[POINTER]])


def in_three_steps(folder):
    def steps(_, values):
        values["task_index"] = values[POINTER] = np.arange(6) // 2

    return write_lerobot(folder, [6], cameras=(), tasks="abc", columns=steps)


def test_pointers_follow_a_task_that_is_replaced_and_not_one_that_is_cut_off(tmp_path):
    source, steps = in_three_steps(tmp_path / "a"), [shift(STATE, 2)]
    merged = robomill.merge(source, tmp_path / "cut", transforms=steps).path
    assert pointed_at(merged) == tasks_of(merged) == list("bbcc")
    steps.append({"python": code(tmp_path, "def own(episode): episode.task = 'd'")})
    merged = robomill.merge(source, tmp_path / "told", transforms=steps).path
    assert pointed_at(merged) == tasks_of(merged) == list("dddd")
