"""Edits, transforms, trims and resampling, used together."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

import robomill
from tests.kit.formats import write_aloha
from tests.kit.lerobot import FRONT, STATE, write_lerobot
from tests.kit.logs import write_ros2
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.recorders import write_real_robot
from tests.kit.running import materialized, write_settings

POINTER = "annotation.human.step"


def shift(feature, frames):
    return {"shift": {"feature": feature, "frames": frames}}


def code(folder, text):
    (folder / "lab.py").write_text(f"from robomill import EpisodeArrays, Problem\n{text}")
    return f"{folder}/lab.py:own"


def edits_for(source, **edit):
    path = source.parent / "edits.yaml"
    path.write_text(json.dumps({robomill.episodes(source)[0].id: edit}))
    return path


def frames_of(source, kind, **options):
    return [f.frames for f in robomill.check(source, **options).findings if f.code.startswith(kind)]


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


def test_a_gap_counts_if_a_shift_brings_frames_from_behind_it_into_the_cut(tmp_path):
    def gap(_, values):
        values["timestamp"][8:] += 1

    source = write_lerobot(tmp_path / "a", [12], cameras=(), columns=gap)
    for stop, gaps in ((8, [(8, 9)]), (6, [(8, 9)]), (5, [])):
        options = {"transforms": [shift(STATE, -3)], "edits": edits_for(source, frames=[0, stop])}
        assert frames_of(source, "timestamp-gap", **options) == gaps


def test_opposite_shifts_of_other_dimensions_do_not_hide_a_gap_behind_the_cut(tmp_path):
    def gap(_, values):
        values["timestamp"][8:] += 1

    source = write_lerobot(tmp_path / "a", [14], cameras=(), columns=gap)
    steps = [
        {"shift": {"feature": STATE, "dimensions": [at], "frames": by}}
        for at, by in enumerate((-3, 3))
    ]
    options = {"transforms": steps, "edits": edits_for(source, frames=[0, 8])}
    assert frames_of(source, "timestamp-gap", **options) == [(8, 9)]


def test_a_cut_cures_a_topic_that_falls_silent_after_it(tmp_path):
    source, edits = write_ros2(tmp_path / "a.mcap", 1, 20, range(10, 17)), tmp_path / "edits.yaml"
    id_ = robomill.episodes(source, fps=30)[0].id
    for stop, stale in ((14, {(13, 15)}), (13, set())):
        edits.write_text(json.dumps({id_: {"frames": [0, stop]}}))
        assert set(frames_of(source, "stale-value", fps=30, edits=edits)) == stale


def test_a_cut_cures_a_gap_that_the_reader_found_after_it(tmp_path):
    source, edits = write_real_robot(tmp_path / "a", [10], lateness=0.3), tmp_path / "edits.yaml"
    id_ = robomill.episodes(source, fps=10)[0].id
    for stop, has_gap in ((6, True), (5, False)):
        edits.write_text(json.dumps({id_: {"frames": [0, stop]}}))
        assert bool(frames_of(source, "timestamp-gap", fps=10, edits=edits)) == has_gap


def test_deep_looks_at_the_pictures_that_a_shift_and_a_cut_keep(tmp_path):
    def black_end(_, frames):
        frames[8:] = 0
        return frames

    source = write_lerobot(tmp_path / "a", [14], cameras=[FRONT], pictures=black_end)
    for by, cut, black in ((-4, [2, 8], [(8, 12)]), (4, [6, 12], [])):
        options = {"transforms": [shift(FRONT, by)], "edits": edits_for(source, frames=cut)}
        assert frames_of(source, "picture-black", deep=True, **options) == black


@pytest.mark.parametrize("shift_is_first", [True, False])
def test_a_bad_rotation_is_told_by_its_row_and_can_be_cut_off(tmp_path, shift_is_first):
    def turns(_, values):
        values["turn"] = np.tile([0.0, 0, 0, 1], (10, 1))
        values["turn"][1], values["turn"][5] = 0, [0, 0, 0, 2]

    source = write_lerobot(tmp_path / "a", [10], cameras=(), columns=turns)
    steps = [
        shift("turn", 2),
        {"rotation": {"feature": "turn", "from": "quat_xyzw", "to": "rot6d"}},
    ]
    steps = steps if shift_is_first else steps[::-1]
    (fault,) = robomill.check(source, transforms=steps).findings
    assert (fault.code, "at frame 3." in fault.problem) == ("rotation-invalid", True)
    edits = edits_for(source, frames=[4, 10])
    merged = robomill.merge(source, tmp_path / "out", transforms=steps, edits=edits)
    assert [(f.code, f.frames) for f in merged.report.findings] == [("rotation-inexact", (7, 8))]
    assert rows_of(merged.path)["turn"].tolist() == [[1, 0, 0, 0, 1, 0]] * 6


def test_idle_ends_and_own_checks_name_frames_as_recorded(tmp_path):
    def waits(_, values):
        values["action"][:20] = values["action"][19]

    source = write_lerobot(tmp_path / "a", [40], cameras=(), fps=10, columns=waits)
    check = code(tmp_path, "def own(episode): return Problem('Odd.', frames=(2, 5))")
    options = {"edits": edits_for(source, frames=[5, 40]), "checks": check, "resample": 20}
    assert frames_of(source, ("idle-ends", "check:"), **options) == [(6, 8), (5, 19)]


def test_a_picture_that_cannot_be_encoded_is_named_as_recorded(tmp_path):
    source = write_aloha(tmp_path / "a.hdf5", 1, jpeg=True)
    with h5py.File(source, "r+") as file:
        file["observations/images/top"][6] = 7
    with pytest.raises(robomill.CheckFailed, match="top, frame 6: "):
        robomill.merge(source, tmp_path / "out", fps=50, edits=edits_for(source, frames=[4, 9]))


READER = """
from tests.kit import marks

def own(path):
    take, pictures = int(path.stem), int(path.read_text())
    columns = {"action": marks.actions(take, 9), "observation.state": marks.states(take, 9)}
    return EpisodeArrays(columns, fps=30, cameras={"front": marks.pictures(take, pictures)})
"""


@pytest.mark.parametrize("pictures", [8, 18])
@pytest.mark.parametrize("options", [{"resample": 10}, {"transforms": [shift("action", -2)]}])
def test_skipping_the_last_rows_hides_no_wrong_number_of_pictures(tmp_path, pictures, options):
    (source := tmp_path / "1.take").write_text(str(pictures))
    with pytest.raises(robomill.CheckFailed, match="has 9 rows, but front has"):
        robomill.merge(source, tmp_path / "out", reader=code(tmp_path, READER), **options)


def test_a_cut_cures_a_camera_that_stopped_early(tmp_path):
    (source := tmp_path / "1.take").write_text("7")
    reader, edits = code(tmp_path, READER), tmp_path / "edits.yaml"
    edits.write_text(
        json.dumps({robomill.episodes(source, reader=reader)[0].id: {"frames": [1, 7]}})
    )
    merged = robomill.merge(source, tmp_path / "out", reader=reader, edits=edits, resample=10).path
    assert (assert_sound(merged), rows_of(merged)[STATE][:, 1].tolist()) == ([1], [1, 4])


@pytest.mark.slow
def test_a_reader_that_goes_by_the_name_gives_new_pictures_after_a_rename(tmp_path):
    (tmp_path / "1.take").write_text("9")
    source = {"path": "*.take", "reader": code(tmp_path, READER)}
    materialized(settings := write_settings(tmp_path, {"a": source}))
    (tmp_path / "1.take").rename(tmp_path / "2.take")
    materialized(settings)
    assert assert_sound(tmp_path / "build/merged/default") == [2]


@pytest.mark.slow
def test_a_version_with_a_reader_keeps_its_id_in_another_place(tmp_path):
    (here := tmp_path / "here").mkdir()
    (here / "1.take").write_text("9")
    code(here, READER)
    write_settings(here, {"a": {"path": "*.take", "reader": "lab.py:own"}})
    folders = here, shutil.copytree(here, tmp_path / "there")
    runs = [materialized(folder / "robomill.yaml") for folder in folders]
    assert len({run.assets["manifest"]["version"] for run in runs}) == 1
