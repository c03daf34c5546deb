import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.checks import drift
from robomill.checks.drift import Sample, find_drifts
from robomill.checks.offsets import Motions
from robomill.checks.outlines import LARGE, outlines_of, thumbnail_of
from robomill.checks.registration import Scene, find_move
from robomill.core.batch import Spans
from tests.kit.days import HOME, JOINTS, REACH, offset_of, reach, view

ELBOW = offset_of(elbow=1)


def _sample(label, episodes, tasks, views=()):
    outlines = outlines_of(Spans(list(map(len, episodes))), np.concatenate(episodes).T)
    tasks = [tasks[at % len(tasks)] for at in range(len(episodes))]
    scenes = {"front": _scene(views)} if views else {}
    return Sample(label, frozenset(tasks), {"action": Motions(outlines, tasks, JOINTS)}, scenes)


def _day(day, count=6, tasks=("reach",), camera=None, **motion):
    views = _views(day, **camera) if camera is not None else ()
    return _sample(f"day {day}", [reach([day, at], **motion) for at in range(count)], tasks, views)


def _views(day, count=5, **camera):
    return [view([day, at], **camera) for at in range(count)]


def _scene(views):
    return Scene([thumbnail_of(image, LARGE) for image in views])


def _found(*days):
    return {d.own.label: [offset.name for offset in d.offsets] for d in find_drifts(days)}


@settings(max_examples=40)
@given(st.integers(1, 999), st.integers(3, 20), st.sampled_from(JOINTS), st.floats(0.5, 4))
def test_an_offset_joint_is_named_with_its_amount(day, count, joint, amount):
    amount *= (-1) ** day
    (found,) = find_drifts([_day(0), _day(day, count, offset=offset_of(**{joint: amount}))])
    (offset,) = found.offsets
    assert (offset.name, offset.amount) == (joint, pytest.approx(amount, abs=0.06))


def test_joints_are_ranked_even_if_all_were_calibrated_anew():
    offsets = offset_of(pan=0.5, lift=-1.5, elbow=1, flex=0.7, roll=-2, gripper=0.6)
    ranked = ["roll", "lift", "elbow", "flex", "gripper", "pan"]
    assert _found(_day(0), _day(1, offset=offsets)) == {"day 1": ranked}


@pytest.mark.parametrize(
    "other",
    [
        {},
        {"offset": 0.08},
        {"goal": REACH + ELBOW},
        {"goal": -REACH},
        {"goal": -REACH, "tasks": ["wipe"]},
        {"home": HOME + 1, "goal": -2 * REACH},
        {"offset": offset_of(pan=1, elbow=1, roll=1), "tasks": ["wipe"]},
        {"offset": ELBOW, "goal": REACH - 3 * ELBOW},
    ],
    ids=str,
)
def test_other_days_goals_and_tasks_are_no_offset(other):
    assert [day for day in range(1, 30) if _found(_day(0), _day(day, 2 + day % 7, **other))] == []


def test_an_offset_from_the_home_pose_shows_in_another_task():
    other = _day(1, tasks=["wipe"], goal=REACH * [-1, 0.5, 1, -1, 2, 1], offset=ELBOW)
    assert _found(_day(0), other) == {"day 1": ["elbow"]}


def test_other_shares_of_the_same_tasks_are_no_offset():
    def mixed(day, tasks):
        episodes = [reach([day, at], offset=ELBOW * (t == "b")) for at, t in enumerate(tasks)]
        return _sample(f"day {day}", episodes, tasks)

    assert _found(mixed(0, "aaab" * 10), mixed(1, "abbb" * 10)) == {}


def test_clocks_labels_and_a_parked_joint_are_not_offsets():
    def day(number):
        episodes = [reach([number, at]) for at in range(6)]
        for values in episodes:
            values[:, 0], values[:, 1] = 1000 * number + np.arange(len(values)) / 30, number
            values[:, 4] = 0.3 * number + values[:, 4] / 100
        return _sample(f"day {number}", episodes, ["reach"])

    assert _found(day(0), day(1)) == {}


@pytest.mark.parametrize("odd", [{0}, {2}, {0, 1}, {1, 4}])
def test_the_fewer_recordings_are_the_odd_ones(odd):
    days = [_day(day, offset=ELBOW * (day in odd)) for day in range(5)]
    assert _found(*days) == {f"day {day}": ["elbow"] for day in odd}


def test_a_recording_is_compared_with_those_of_its_task():
    wiping = {"tasks": ["wipe"], "home": -HOME, "goal": -REACH}
    days = [_day(0), _day(1, **wiping), _day(2), _day(3, **wiping, offset=ELBOW)]
    ((usual, own, *_),) = find_drifts(days)
    assert (usual.label, own.label) == ("day 1", "day 3")


def test_comparisons_grow_as_the_recordings_do(monkeypatch):
    calls, real = [], drift.find_shifts
    monkeypatch.setattr(drift, "find_shifts", lambda *both: calls.append(1) or real(*both))
    days = [_day(day, 3, [str(day % 7)], offset=ELBOW * day) for day in range(50)]
    assert len(_found(*days)) > 40
    assert len(calls) <= 3 * len(days)


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ({"right": 0.05}, "5% further right"),
        ({"right": -0.2, "down": 0.1}, "20% further left and 10% lower"),
        ({"down": -0.06, "light": 0.6, "place": (0.2, 0.7)}, "6% higher"),
        ({"degrees": 10}, "turned 10° clockwise"),
        ({"zoom": 1.1}, "10% larger"),
    ],
)
def test_a_moved_camera_is_told_with_its_direction(move, words):
    (found,) = find_drifts([_day(0, camera={}), _day(1, camera=move)])
    assert found.problem == f"front was moved: against day 0, the scene in day 1 is {words}."


@pytest.mark.parametrize("grain", [30, 3, 0])
@pytest.mark.parametrize(
    "other",
    [
        {},
        {"right": 0.01},
        {"light": 0.5},
        {"place": (0.6, 0.65)},
        {"place": (0.4, 0.5), "scene": 1},
    ],
    ids=str,
)
def test_light_objects_and_other_tables_are_no_moved_camera(other, grain):
    usual, own = _views(0, grain=grain), _views(1, grain=grain, **other)
    assert find_move(_scene(usual), _scene(own)) is None


@pytest.mark.parametrize("sway", [0.02, 0.2])
def test_a_camera_that_moves_with_the_robot_was_not_moved(sway):
    random = np.random.default_rng(0)
    views = [view(at, *random.normal(0, sway, 2)) for at in range(40)]
    scenes = [_scene(views[at : at + 4]) for at in range(0, 40, 4)]
    assert [find_move(scenes[0], scene) for scene in scenes] == [None] * 10
