"""The `delta` step: what it pairs, what it refuses, and what it gives at a new rate."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robomill
from tests.ingest.moving import COUNT, moved, refusal
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.motion import late
from tests.kit.oracle import rows_of


def test_a_delta_step_makes_positions_fit_deltas(cli, tmp_path):
    paths = [moved(tmp_path / "a", "absolute"), moved(tmp_path / "b", "delta", 10)]
    step = "a.transforms=[{delta: {dimensions: [0, 1, 2]}}]"
    assert cli("merge", *paths, "-o", tmp_path / "out", "--set", step).code == 0
    rows = rows_of(tmp_path / "out")
    goes_on = rows["frame_index"][1:] > 0
    steps = np.diff(rows[STATE][:, :3], axis=0)
    assert np.allclose(rows["action"][:-1, :3][goes_on], steps[goes_on], atol=1e-6)
    twice = [{"delta": {"dimensions": [0]}}] * 2
    assert "is a delta" in refusal(paths[:1], tmp_path / "twice", transforms=twice)


def test_values_of_no_known_limb_are_not_paired_for_that_alone(tmp_path):
    source = moved(tmp_path / "a", "absolute", names=("j1", "j2", "j3", "gripper"))
    step = [{"delta": {}}]
    names = {STATE: ["joint_1", "joint_2", "joint_3", "force"]}
    assert "action[0] is not in" in refusal(source, tmp_path / "out", names=names, transforms=step)
    robomill.merge(source, tmp_path / "out", names={STATE: [*"abc", "gripper"]}, transforms=step)
    given = rows_of(source)
    wanted = given["action"] - given[STATE] * [1, 1, 1, 0]
    assert np.allclose(rows_of(tmp_path / "out")["action"], wanted, atol=1e-6)


def test_a_delta_step_turns_across_the_seam_of_the_angles(tmp_path):
    def columns(_, values):
        yaws = np.linspace(3, 3.3, 13)
        angles = Rotation.from_euler("z", yaws[:, None]).as_euler("xyz")
        values["action"], values[STATE] = angles[1:], angles[:-1]

    names = ("roll", "pitch", "yaw")
    source = write_lerobot(tmp_path / "a", [12], cameras=(), names=names, columns=columns)
    merged = robomill.merge([source], tmp_path / "out", transforms=[{"delta": {}}]).path
    assert np.allclose(rows_of(merged)["action"], [0, 0, 0.025])


def lagging(values):
    values[STATE][:, :3] = late(values["action"][:, :3], 6)


DELTA = [{"delta": {"dimensions": [0, 1, 2]}}]


@pytest.mark.parametrize("way", ["at once", "scaled", "merged", "zarr"])
def test_a_delta_step_at_a_lower_rate_leads_to_the_last_target_of_the_row(tmp_path, way):
    source, steps, factor = moved(tmp_path / "a", "absolute", more=lagging), DELTA, 1
    targets = rows_of(source)["action"][2::3, :3]
    if way == "scaled":
        scale = {"feature": "action", "dimensions": [0, 1, 2], "factor": (factor := -0.5)}
        steps = [*steps, {"scale": scale}]
    elif way == "merged":
        source, steps = robomill.merge(source, tmp_path / "first", transforms=steps).path, []
    elif way == "zarr":
        source, steps = robomill.export(source, tmp_path / "first", way, transforms=steps).path, []
    out = rows_of(robomill.merge(source, tmp_path / "out", resample=10, transforms=steps).path)
    assert np.allclose(out[STATE][:, :3] + out["action"][:, :3] / factor, targets, atol=1e-6)


def test_repeats_of_a_frame_share_the_move_and_keep_the_lag(tmp_path):
    source = moved(tmp_path / "a", "absolute", more=lagging)
    states, targets = (rows_of(source)[key][:COUNT, :3] for key in (STATE, "action"))
    wanted = targets[:-1] - (states[:-1] + states[1:]) / 2
    out = rows_of(robomill.merge(source, tmp_path / "out", resample=60, transforms=DELTA).path)
    assert np.allclose(out["action"][: 2 * len(wanted), :3], wanted.repeat(2, axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "later",
    [
        {"scale": {"feature": STATE, "factor": 0.5}},
        {"swap": {"feature": "action", "dimensions": [0, 1]}},
        {"python": "halve.py:halve"},
    ],
    ids=lambda step: next(iter(step)),
)
def test_differences_that_lost_touch_with_the_state_keep_their_rate(tmp_path, monkeypatch, later):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halve.py").write_text("def halve(episode):\n    episode.columns['action'] /= 2\n")
    source, steps = moved(tmp_path / "a", "absolute", more=lagging), [*DELTA, later]
    assert "after the other" in refusal(source, tmp_path / "out", resample=10, transforms=steps)


@pytest.mark.parametrize("how", ["delta", "rescale_actions"])
def test_merged_deltas_that_are_resampled_in_different_ways_keep_their_rate(cli, tmp_path, how):
    kind, options = "absolute", ["--set", f"a.transforms={json.dumps(DELTA)}"]
    if how != "delta":
        kind, options = "delta", ["--set", f"{how}=true", "--set", "a.action_range=[-1, 3]"]
    paths = [moved(tmp_path / "a", kind), moved(tmp_path / "b", "delta", 10)]
    assert cli("merge", *paths, "-o", tmp_path / "first", *options).code == 0
    again = robomill.merge(tmp_path / "first", tmp_path / "again").path
    assert "their sources" in refusal(again, tmp_path / "out", resample=10)


def turning(root, *sizes, unit=1.0):
    def columns(episode, values):
        angles = unit * sizes[episode] * np.sin(np.arange(COUNT + 3)[:, None] / [7, 9, 11])
        values["action"], values[STATE] = angles[3:], angles[:-3]

    names = ("roll", "pitch", "yaw")
    return write_lerobot(root, [COUNT] * len(sizes), cameras=(), names=names, columns=columns)


@pytest.mark.parametrize("sizes", [[3], [10], [0.5, 0.6, 80]])
def test_a_delta_step_takes_no_degrees_for_radians(tmp_path, sizes):
    source = turning(tmp_path / "a", *sizes)
    options = {"action_range": [-180, 180], "on_invalid": "quarantine"}
    assert "degrees" in refusal(source, tmp_path / "out", transforms=[{"delta": {}}], **options)
    steps = [{"scale": {"feature": key, "factor": np.pi / 180}} for key in ("action", STATE)]
    merged = robomill.merge(source, tmp_path / "out", transforms=[*steps, {"delta": {}}], **options)
    start, end = (
        Rotation.from_euler("xyz", rows_of(source)[key], degrees=True) for key in (STATE, "action")
    )
    turns = (end * start.inv()).as_euler("xyz")
    assert np.allclose(rows_of(merged.path)["action"], turns, atol=1e-6)


def test_a_lagging_turn_at_a_lower_rate_leads_to_the_last_target_of_the_row(tmp_path):
    source = turning(tmp_path / "a", 0.8)
    options = {"resample": 10, "transforms": [{"delta": {}}], "action_range": [-4, 4]}
    out = rows_of(robomill.merge(source, tmp_path / "out", **options).path)
    turn, start, target = (
        Rotation.from_euler("xyz", angles)
        for angles in (out["action"], out[STATE], rows_of(source)["action"][2::3])
    )
    assert (turn * start * target.inv()).magnitude().max() < 1e-5


def test_a_delta_step_refuses_what_the_values_show_to_be_steps(tmp_path):
    source = moved(tmp_path / "a", "delta")
    assert "`action_type: absolute`" in refusal(source, tmp_path / "out", transforms=DELTA)
    assert robomill.check(source, transforms=DELTA, action_type="absolute").passed


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("key", ["action", STATE])
@pytest.mark.parametrize("options", [{"transforms": [{"delta": {}}]}, {"action_type": "delta"}])
def test_a_users_check_sees_broken_turns_at_the_new_rate(tmp_path, value, key, options):
    def columns(episode, values):
        values[STATE] = values["action"] - 0.1
        values[key][4, 1] = value

    names = ("roll", "pitch", "yaw")
    source = write_lerobot(tmp_path / "a", [12], cameras=(), names=names, columns=columns)
    (tmp_path / "own.py").write_text("def short(episode):\n    return len(episode) > 4\n")
    report = robomill.check(source, resample=10, checks=[f"{tmp_path}/own.py:short"], **options)
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    assert errors - {"not-finite", "action-not-finite"} == {"check:short"} != errors
