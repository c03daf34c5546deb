"""The state's lag by group and type of action, and the shifts that are planned for it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.checks.measures.assess import assess
from robomill.checks.measures.shifts import ALIKE_FRAMES, Plan, camera_shift, state_shifts
from robomill.checks.measures.signals import Cohort, take_signals
from robomill.core.batch import Batch
from robomill.core.meaning import Dimension, Meaning
from tests.kit.lerobot import STATE
from tests.kit.motion import demonstration, episode_of, late

ARM_AND_HAND = ["arm"] * 5 + ["hand"] * 3


def following(seed, lags, count=240):
    """Targets, and a state whose every dimension is so many frames behind."""
    path = demonstration(seed, count + 80, width=len(lags) + 1)[0].astype(float)
    state = np.transpose([path[40 - lag :][:count, at] for at, lag in enumerate(lags)])
    return path[40:-40, :-1], state


def signals(pairs, groups=None, action_type=None, **more):
    episodes = [episode_of(*pair, **more) for pair in pairs]
    if groups:
        action = Meaning(dimensions=tuple(Dimension(group, action_type) for group in groups))
        episodes = [replace(own, meanings={"action": action, STATE: action}) for own in episodes]
    return take_signals(Batch(episodes), [0] * len(pairs), [{}] * len(pairs))


def lags_of(pairs, *meaning, **more):
    return Cohort(range(len(pairs)), signals(pairs, *meaning, **more)).state.lag.T.tolist()


def assessed(pairs, *meaning):
    return assess([("", own) for own in signals(pairs, *meaning)])


def shifts_of(finding):
    change = finding.fixes[-1].changes[0]
    steps = change.value if change.kind == "extend" else change.transforms
    return [(step["shift"].get("dimensions"), step["shift"]["frames"]) for step in steps]


@pytest.mark.parametrize(
    ("groups", "named"),
    [
        (ARM_AND_HAND, "The state of arm is 27 frames"),
        (["arm"] * 8, "The state of arm (dimensions 0, 1, 2, 3, 4) is 27 frames"),
        (None, "The state in dimensions 0, 1, 2, 3, 4 is 27 frames"),
    ],
)
def test_only_the_joints_that_lag_are_named_and_shifted(groups, named):
    result = assessed([following(seed, [27] * 5 + [1] * 3) for seed in range(4)], groups)
    ((at, finding),) = result.findings
    assert (at, shifts_of(finding)) == (None, [([0, 1, 2, 3, 4], -27)])
    assert finding.problem.startswith(named)
    assert [own.state_lag for own in result.measures] == [27] * 4


def test_groups_of_about_one_lag_share_a_step_by_the_least():
    lags, groups = [15, 15, 14, 14, 25, 25, -9, -9, 2], "aabbccdde"
    ((_, finding),) = assessed([following(seed, lags) for seed in range(3)], groups).findings
    assert shifts_of(finding) == [([0, 1, 2, 3], -14), ([4, 5], -25), ([6, 7], 9)]


@pytest.mark.parametrize("groups", [ARM_AND_HAND, None])
def test_a_group_that_is_late_in_one_episode_is_brought_to_its_usual_lag(groups):
    pairs = [following(seed, [3] * 5 + [1 + 14 * (seed == 2)] * 3) for seed in range(6)]
    ((at, finding),) = assessed(pairs, groups).findings
    assert (at, shifts_of(finding)) == (2, [([5, 6, 7], -14)])


def test_a_shift_of_the_source_puts_no_episode_ahead():
    lags = [20, 21, 19, 20, 2, 20, 20, 21]
    general, odd = assessed([following(n, [lag] * 3) for n, lag in enumerate(lags)]).findings
    assert (shifts_of(general.finding), odd.at) == ([(None, -19)], 4)
    leave_out = general.finding.fixes[0].changes[-1]
    assert (leave_out.key, leave_out.value) == ("exclude_episodes", [4])


@pytest.mark.parametrize("lag", [0, 2, 14, -7])
@pytest.mark.parametrize(
    ("action_type", "gain"), [("delta", 1), ("velocity", 30), (None, 1), (None, 20)]
)
def test_steps_and_speeds_are_held_against_the_steps_of_the_state(action_type, gain, lag):
    pairs = [following(seed, [lag] * 5 + [0] * 3) for seed in range(3)]
    pairs = [(gain * np.diff(action, axis=0), state[:-1]) for action, state in pairs]
    assert lags_of(pairs, ARM_AND_HAND, action_type) == [[lag] * 5 + [0] * 3] * 3


@pytest.mark.parametrize("action_type", [None, "absolute"])
def test_positions_may_have_other_units_than_the_state(action_type):
    pairs = [following(seed, [12] * 5 + [2] * 3) for seed in range(3)]
    pairs = [(action, 57.3 * state + 180) for action, state in pairs]
    assert lags_of(pairs, ARM_AND_HAND, action_type) == [[12] * 5 + [2] * 3] * 3


def test_a_noisy_sensor_still_shows_its_lag():
    random, pairs = np.random.default_rng(0), [following(seed, [15] * 6) for seed in range(8)]
    pairs = [(action, state + random.normal(0, 0.07, state.shape)) for action, state in pairs]
    assert [own.state_lag for own in assessed(pairs).measures] == pytest.approx([15] * 8, abs=2)


def test_joints_are_paired_by_name_and_shifted_by_their_place_in_the_state():
    pairs = [following(seed, [12, 12, 12, 0]) for seed in range(2)]
    names = {"action": list("abcd"), STATE: list("dcba")}
    assert lags_of([(a, s[:, ::-1]) for a, s in pairs], names=names) == [[0, 12, 12, 12]] * 2


@pytest.mark.parametrize("action_type", [None, "delta"])
def test_the_state_of_another_motion_has_no_lag(action_type):
    pairs = [
        (following(seed, [0] * 8)[0], following(seed + 99, [0] * 8)[1] + 3) for seed in range(30)
    ]
    assert not assessed(pairs, ARM_AND_HAND, action_type).findings


def test_a_hand_that_closes_slowly_gets_no_warning_unless_it_is_late_too():
    def slow(seed, delay):
        action, state = following(seed, [2] * 8)
        action[:, 5:] = (action[:, 5:] * 12).round() / 12
        state[:, 5:] = np.mean([late(action[:, 5:], delay + by) for by in range(7, 16)], axis=0)
        return action, state

    sound = assessed([slow(seed, 0) for seed in range(6)], ARM_AND_HAND)
    assert (sound.findings, {own.state_lag for own in sound.measures}) == ([], {2})
    ((_, finding),) = assessed([slow(seed, 15) for seed in range(6)], ARM_AND_HAND).findings
    assert finding.problem.startswith("The state of hand is")


def test_a_rotation_is_shifted_whole():
    turn = Meaning(dimensions=(Dimension(), *[Dimension(rotation="euler_xyz")] * 3))
    pairs = [following(0, [1, 20, 14, 20])]
    assert lags_of(pairs, meanings={STATE: turn}) == [[1, 14, 14, 14]]


LAGS = st.integers(-30, 60) | st.just(np.nan)
DIMENSIONS = st.lists(st.tuples(LAGS, st.sampled_from(["", "arm", "hand"])), min_size=1, max_size=9)


@settings(max_examples=300)
@given(DIMENSIONS, st.integers(-40, 40))
def test_a_plan_cures_every_lag_and_puts_nothing_ahead(dimensions, camera_lag):
    lags, groups = zip(*dimensions, strict=True)
    is_wrong = [lag > 9 or lag < -3 for lag in lags]
    shifts = state_shifts(lags, is_wrong, groups, [False] * len(lags))
    for lag, by, wrong, group in zip(lags, shifts, is_wrong, groups, strict=True):
        if np.isnan(lag):
            assert group or not by
        elif by or wrong:
            assert 0 <= lag + by <= ALIKE_FRAMES
    steps = [step["shift"]["frames"] for step in Plan(shifts, {}).steps()]
    assert sorted(steps) == sorted(set(shifts) - {0})
    by = camera_shift(camera_lag, camera_lag * (abs(camera_lag) > 9), lags, shifts)
    # Whichever part of the state the camera was matched to.
    assert by >= 0 or not any(camera_lag + lag + by < 0 for lag in lags)
