"""Whatever is done to time, totals and events are kept, and rows stay whole."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from robomill.core.columns import to_column, to_numpy
from robomill.core.meaning import Dimension
from robomill.core.settings.edits import Edit
from robomill.core.timeline import Timeline
from tests.kit.lerobot import STATE
from tests.kit.motion import checked_together, episode_of

RATES = st.sampled_from([5, 10, 12.5, 15, 20, 29.97, 30, 50])
seeded = settings(max_examples=120)


def numbered(count, fps, **columns):
    """The state, the action and each image hold the number of their frame."""
    frames = np.arange(count)
    images = np.broadcast_to(frames[:, None, None, None], (count, 16, 16, 3)).astype(np.uint8)
    episode = episode_of(frames / 100, 1.0 * frames, fps, {"front": images})
    for key, values in columns.items():
        episode = replace(episode, rows=episode.rows.append_column(key, to_column(values)))
    return episode


def written(episode, **options):
    (checked,) = checked_together([episode], **options)
    assert checked.ready, checked.findings
    rows = checked.episode.rows.drop_columns("task")
    columns = {key: to_numpy(rows[key]) for key in rows.column_names}
    for camera in checked.episode.cameras.values():
        columns["images"] = np.array([image[0, 0, 0] for image in camera.read()])
    return columns


@seeded
@given(RATES, RATES, st.integers(-5, 5), st.integers(12, 70), st.data())
def test_rates_and_shifts_keep_totals_and_events(fps, new_fps, shift, count, data):
    frames, pulse = np.arange(count), data.draw(st.integers(0, count - 2))
    rewards = np.array(data.draw(st.lists(st.integers(-2, 3), min_size=count, max_size=count)))
    ends = {"next.done": frames == count - 1, "is_first": frames == 0}
    episode = numbered(count, fps, reward=rewards, bump=frames == pulse, **ends)
    out = written(
        episode, new_fps=new_fps, transforms={"shift": {"feature": STATE, "frames": shift}}
    )
    assert out["reward"].sum() == rewards.sum()
    assert np.flatnonzero(out["next.done"]).tolist() == [len(out["reward"]) - 1]
    assert np.flatnonzero(out["is_first"]).tolist() == [0]
    recorded = np.rint(100 * out["action"])
    (row,) = np.flatnonzero(out["bump"])
    assert abs(recorded[row] - pulse) == abs(recorded - pulse).min()
    assert out["images"].tolist() == recorded.tolist() == (out[STATE] + shift).tolist()
    times = max(0, shift) + np.arange(len(recorded)) * fps / new_fps
    assert ((recorded <= times + 1e-3) & (recorded > times - 1)).all()


@seeded
@given(RATES, RATES, st.integers(0, 15), st.integers(16, 40), st.booleans())
def test_a_cut_keeps_its_own_rewards_and_how_the_episode_ended(fps, new_fps, first, stop, is_dense):
    frames = np.arange(40)
    rewards = 1.0 + frames if is_dense else np.isin(frames, [3, 20]) + 10.0 * (frames == 39)
    episode = numbered(40, fps, reward=rewards, done=frames == 39, discount=1.0 * (frames < 39))
    out = written(episode, new_fps=new_fps, edit=Edit(frames=(first, stop)))
    assert out["reward"].sum() == rewards[first:stop].sum() + 10 * (stop < 40 and not is_dense)
    assert np.flatnonzero(out["done"]).tolist() == [len(out["done"]) - 1]
    assert out["discount"][-1] == 0
    assert out["images"].tolist() == out[STATE].tolist()
    assert first == out[STATE][0] <= out[STATE][-1] < stop


@seeded
@given(RATES, RATES, st.integers(1, 50), st.integers(0, 99))
def test_deltas_still_lead_from_state_to_state(fps, new_fps, count, seed):
    steps = np.random.default_rng(seed).uniform(-0.02, 0.02, (count, 3))
    gripper = np.where(np.arange(count) < count // 2, -1.0, 1.0)
    actions, states = np.column_stack([steps, gripper]), steps.cumsum(0) - steps
    episode = episode_of(actions, states, fps, names={"action": ["a", "b", "c", "gripper"]})
    out = written(episode, new_fps=new_fps, action_type="delta")
    reached = out["action"][:, :3].cumsum(0)
    assert np.allclose(reached[-1], steps.sum(0))
    moves_on = (out[STATE][1:] != out[STATE][:-1]).any(axis=1)
    assert np.allclose(reached[:-1][moves_on], out[STATE][1:][moves_on])
    assert set(out["action"][:, 3]) <= {-1, 1}


@pytest.mark.parametrize("new_fps", [10, 20, 60])
@pytest.mark.parametrize(
    ("names", "encode", "decode"),
    [
        ("rx ry rz", Rotation.as_rotvec, Rotation.from_rotvec),
        ("roll pitch yaw", lambda r: r.as_euler("xyz"), lambda v: Rotation.from_euler("xyz", v)),
        ("qx qy qz qw", Rotation.as_quat, Rotation.from_quat),
        (
            "quat_0 quat_1 quat_2 quat_3",
            lambda r: r.as_quat(scalar_first=True),
            lambda v: Rotation.from_quat(v, scalar_first=True),
        ),
    ],
)
def test_rotations_are_composed(names, encode, decode, new_fps):
    def total(turns):
        result = Rotation.identity()
        for turn in turns:
            result = turn * result
        return result

    turns = Rotation.from_rotvec(np.random.default_rng(0).uniform(-0.3, 0.3, (31, 3)))
    episode = episode_of(encode(turns), np.zeros(31), names={"action": names.split()})
    out = written(episode, new_fps=new_fps, action_type="delta")
    assert total(decode(out["action"].copy())).approx_equal(total(turns), 1e-9)


def test_steps_are_summed_about_their_zero_after_a_scale():
    episode = episode_of(np.full((6, 2), 0.1), np.zeros(6))
    scale = {"scale": {"feature": "action", "factor": 2, "offset": 1}}
    out = written(episode, new_fps=10, action_type="delta", transforms=scale)
    assert np.allclose(out["action"], np.full((2, 2), 1.6))


def test_a_label_is_the_one_in_force_and_a_run_of_flags_has_no_holes():
    frames = np.arange(12)
    episode = numbered(12, 10, is_intervention=frames == 5, success=frames >= 8, tick=frames == 5)
    slower, faster = written(episode, new_fps=5), written(episode, new_fps=30)
    assert (slower["is_intervention"].sum(), slower["tick"].sum()) == (0, 1)
    assert (faster["is_intervention"].sum(), faster["tick"].sum()) == (3, 1)
    assert np.flatnonzero(faster["success"]).tolist() == list(range(26, 36))
    stated = written(episode, new_fps=5, kinds={"is_intervention": "event", "tick": "label"})
    assert (stated["is_intervention"].sum(), stated["tick"].sum()) == (1, 0)


@pytest.mark.parametrize(("action_type", "rows"), [("absolute", 21), ("velocity", 60)])
def test_only_a_robot_at_rest_is_trimmed_and_its_last_reward_stays(action_type, rows):
    actions = np.r_[np.linspace(0.1, 0.5, 20), np.full(40, 0.5)]
    episode = episode_of(actions, np.zeros(60))
    rewarded = episode.rows.append_column("reward", to_column(1.0 * (np.arange(60) == 59)))
    out = written(replace(episode, rows=rewarded), trim_idle=True, action_type=action_type)
    assert len(out["action"]) == pytest.approx(rows, abs=1)
    assert out["reward"][-1] == out["reward"].sum() == 1


@seeded
@given(st.lists(st.integers(0, 999), min_size=1, max_size=40), st.integers(1, 200))
def test_samples_at_any_times_give_no_row_a_command_from_its_future(sent, step):
    times = np.sort(sent)
    timeline = Timeline(np.arange(times[0], 1000, step), 1000)
    targets = timeline.commands(1.0 * times[:, None], times, [Dimension()], 30)[:, 0]
    assert targets.tolist() == [times[times <= row].max() for row in timeline.rows]
    seen = timeline.apply(times, times, "measurement")
    assert abs(seen - timeline.rows).tolist() == [abs(times - row).min() for row in timeline.rows]
    assert timeline.apply(
        np.ones(len(times), np.int8) * 100, times, "increment"
    ).sum() == 100 * len(times)


def test_steps_that_show_only_after_a_scale_are_summed_about_zero():
    steps = np.random.default_rng(0).uniform(-0.02, 0.02, (30, 3))
    episode = episode_of((steps + 1) / 2, steps.cumsum(0) - steps)
    scale = {"scale": {"feature": "action", "factor": 2, "offset": -1}}
    out = written(episode, new_fps=10, transforms=scale)
    assert np.allclose(out["action"], steps.reshape(10, 3, 3).sum(axis=1))


@pytest.mark.parametrize(("most", "factor"), [(2, 1), (2, np.pi / 180), (0.4, np.pi / 180)])
def test_degrees_are_not_composed_as_radians(most, factor):
    steps = np.random.default_rng(0).uniform(-most, most, (30, 3))
    episode = episode_of(steps, np.zeros(30), names={"action": ["droll", "dpitch", "dyaw"]})
    scale = {"scale": {"feature": "action", "factor": factor}}
    out = written(episode, new_fps=10, transforms=scale)
    assert np.allclose(out["action"] / factor, steps.reshape(10, 3, 3).sum(1), atol=most / 20)


def test_quarter_turns_of_a_slow_recording_are_composed():
    steps = np.tile(np.eye(3)[:2] * np.pi / 2, (4, 1))
    episode = episode_of(steps, np.zeros(8), 10, names={"action": ["drx", "dry", "drz"]})
    turns = Rotation.from_rotvec(steps)
    out = written(episode, new_fps=5)
    assert np.allclose(out["action"], (turns[1] * turns[0]).as_rotvec(), atol=1e-5)


def test_a_gripper_that_delta_made_a_step_keeps_its_pulse():
    path = np.column_stack([np.outer(np.arange(31) / 50, [1, 2, 3]), np.arange(31) > 10])
    out = written(episode_of(path[1:], path[:-1]), new_fps=10, transforms={"delta": {}})
    assert np.allclose(out["action"], np.diff(path[::3], axis=0))


@pytest.mark.parametrize(("new_fps", "shown"), [(10, [3, 6, 8]), (60, np.arange(2, 18) // 2)])
def test_a_next_observation_is_that_at_the_end_of_the_rows_step(new_fps, shown):
    after = np.arange(1, 9)
    episode = numbered(8, 30, **{"next_obs.height": after})
    images = np.broadcast_to(after[:, None, None, None], (8, 16, 16, 3)).astype(np.uint8)
    cameras = episode_of(after, cameras={"next_obs.front": images}).cameras
    out = written(replace(episode, cameras=cameras), new_fps=new_fps)
    assert out["next_obs.height"].tolist() == out["images"].tolist() == list(shown)


@pytest.mark.parametrize("key", ["episode_reward", "mean_reward", "cum_reward"])
def test_a_figure_of_many_rewards_is_not_summed(key):
    out = written(numbered(6, 30, **{key: np.full(6, 5.0)}), new_fps=10)
    assert out[key].tolist() == [5, 5]
