"""Each topic of a log reaches the rows by its kind, and is stale by its own rate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.core.columns import to_matrix, to_numpy
from robomill.core.findings import Unreadable, errors_in
from robomill.sources.logs.align import Stream, align
from tests.kit import marks
from tests.kit.lerobot import STATE
from tests.kit.logs import at_rate, clock, joints, scalars, timed_arm, timed_camera, write_timed
from tests.kit.oracle import rows_of
from tests.kit.reading import FPS, pictures_of, read_all

GRIPPING = ["/arm/cmd", "/gripper/cmd"]
FRAMES = np.arange(90)


@pytest.fixture
def read(tmp_path):
    def episode(topics, **settings):
        return read_all(write_timed(tmp_path / "a.mcap", topics), **{"fps": 30} | settings)[0]

    return episode


def values(episode, key="action"):
    return to_matrix(episode.rows[key])


def times(episode):
    return values(episode, STATE)[:, 0] * 10


def errors(episode):
    return [(f.code, f.problem.split()[0]) for f in errors_in(episode.findings)]


RATES = st.sampled_from([5, 10, 25, 30, 50, 100, 333])


@settings(max_examples=150)
@given(RATES, RATES, RATES, RATES, st.sampled_from([10, 29.97, 30]), st.integers(0, 2**32))
def test_any_rates_keep_totals_events_and_causes(
    camera_hz, state_hz, action_hz, delta_hz, fps, seed
):
    chance = np.random.default_rng(seed)

    def clock_of(hz):
        seconds = (np.arange(4 * hz) + chance.uniform(0, 0.1, 4 * hz) + chance.uniform()) / hz
        return 17 * 10**17 + (seconds * 1e9).astype(np.int64)

    sent = 17 * 10**17 + np.sort(chance.integers(0, 4 * 10**9, 4))
    camera, state, action, delta, gripper = streams = [
        Stream("camera", clock_of(camera_hz), "camera"),
        Stream("state", clock_of(state_hz), "state"),
        Stream("action", clock_of(action_hz), "action", "target"),
        Stream("delta", clock_of(delta_hz), "action", "increment"),
        Stream("gripper", sent, "action", "target", is_sparse=True),
    ]
    aligned = align(streams, fps, lambda _: 0.1)
    assert not errors_in(aligned.findings)
    rows = aligned.times
    assert len(rows) >= 3.3 * fps
    assert (np.diff(rows) >= 0).all()
    for command in (action, gripper):
        picks = [(command.times <= row).sum() - 1 for row in rows]
        assert np.maximum(picks, 0).tolist() == aligned.picks(command).tolist()
    assert action.first <= rows[0]
    events = np.zeros((len(state.times), 1))
    events[:: state_hz + 1] = 1
    timeline = aligned.timelines[state]
    assert timeline.apply(events, timeline.within(state.times), "event").sum() == events.sum()
    step = max(1 / fps, 1 / max(camera_hz, state_hz, action_hz, delta_hz))
    assert abs(state.times[aligned.picks(state)] - rows)[:-1].max() <= 1.1e9 / state_hz + 1e8
    apart = abs(camera.times[aligned.picks(camera)] - rows)[: -int(fps / 4)]
    assert apart.max() <= (0.6 / camera_hz + 0.75 * step) * 1e9
    timeline = aligned.timelines[delta]
    counted = timeline.apply(np.ones(len(delta.times)), delta.times, "increment")
    assert (
        counted.sum() == ((delta.times >= timeline.rows[0]) & (delta.times < timeline.stop)).sum()
    )
    assert abs(counted.sum() - len(rows) * delta_hz / fps) <= 2 * delta_hz * step + 2


@pytest.mark.parametrize("action_type", ["absolute", "delta"])
@pytest.mark.parametrize(
    "delays", [(0, 0, 0), (0, 1, 2), (2, 0, 1), (0, 2, 1), (5, 0, 20), (20, 0, 21)], ids=str
)
def test_what_one_loop_logs_in_a_step_stays_in_one_row(tmp_path, delays, action_type):
    image, state, command = (delay / 1000 for delay in delays)

    def numbered(delay):
        return {n / 30 + delay + n % 3 / 4000: [n / 100] for n in range(12)}

    topics = {
        "/front": {time + image: own for time, own in timed_camera(stop=0.4).items()},
        "/joint_states": numbered(state),
        "/arm/cmd": numbered(command),
        "/gripper/cmd": numbered(command + 0.001),
    }
    path = write_timed(tmp_path / "a.mcap", topics)
    (episode,) = read_all(path, fps=30, action=GRIPPING, action_type=action_type)
    rows = np.hstack([values(episode, STATE), values(episode)])
    np.testing.assert_allclose(rows * 100, np.arange(12).repeat(3).reshape(12, 3))


def test_topics_that_are_slow_together_repeat_together(read):
    episode = read(timed_arm(10))
    assert values(episode).tolist() == values(episode, STATE).tolist()
    np.testing.assert_allclose(times(episode)[:6], [0, 0, 0.1, 0.1, 0.1, 0.2])


def test_a_slow_camera_holds_no_other_topic(read):
    episode = read(timed_arm() | {"/front": timed_camera(4, stop=3.25)})
    assert errors(episode) == []
    np.testing.assert_allclose(
        values(episode)[:, 0] * 10, np.arange(91).clip(max=89.7) / 30, atol=0.004
    )


def ramp(start, stop, first, last):
    return at_rate(50, lambda t: first + (last - first) * (t - start) / (stop - start), start, stop)


ON_CHANGE = {
    "once": {0: 0.5},
    "twice": {0: 0.0, 2.01: 1.0},
    "in time": {0: 0.0, 0.25: 1.0, 0.5: 0.0, 0.75: 1.0, 1: 0.0},
    "three times each": {0: 0.0, 0.01: 0.0, 0.02: 0.0, 2.01: 1.0, 2.02: 1.0, 2.03: 1.0},
    "bursts": ramp(0, 0.2, 0, 0.4) | ramp(1.51, 1.71, 1, 0.5),
}


@pytest.mark.parametrize("name", ON_CHANGE)
def test_a_command_sent_on_change_holds_from_when_it_was_sent(read, name):
    sent = ON_CHANGE[name]
    episode = read(timed_arm() | {"/gripper/cmd": scalars(sent)}, action=GRIPPING)
    held = [sent[max(t for t in sent if t <= now + 1e-6)] for now in times(episode)]
    assert (episode.findings, len(held), values(episode)[:, -1].tolist()) == ([], 91, held)


def test_an_arm_may_rest_between_bursts_that_resume_where_they_stopped(read):
    sent = ramp(0, 1, 0, 0.3) | ramp(2, 2.2, 0.3, 0.24)
    episode = read(timed_arm() | {"/arm/cmd": {t: [own] for t, own in sent.items()}})
    assert episode.findings == []
    np.testing.assert_allclose(values(episode)[[45, -1], 0], [0.294, 0.246])


@pytest.mark.parametrize(("last", "faults"), [(0, []), (0.3, [("stale-value", "/cmd_vel")])])
def test_a_speed_may_fall_silent_only_at_zero(read, last, faults):
    sent = at_rate(20, lambda t: {"x": 0.3}, 0, 1) | {1: {"x": last}}
    episode = read({"/joint_states": at_rate(100, clock), "/cmd_vel Twist": sent})
    assert errors(episode) == faults
    assert episode.meanings["action"].dimensions[0].action_type == "velocity"


@pytest.mark.parametrize("silent", [(1, 2.5), (1.5, 3)], ids=["drops out", "dies"])
@pytest.mark.parametrize(
    ("topic", "hz", "message"),
    [
        ("/arm/cmd", 100, clock),
        ("/arm/cmd", 4, clock),
        ("/gripper/cmd", 30, lambda _: [0.5]),
        ("/joint_states", 100, clock),
        ("/front", 30, None),
        ("/front", 5, None),
    ],
)
def test_a_periodic_topic_that_falls_silent_is_stale(read, topic, hz, message, silent):
    topics = timed_arm() | {"/gripper/cmd": scalars({0: 0.0, 2: 1.0}), "/front": timed_camera()}
    topics[topic] = (
        at_rate(hz, message, silent=silent) if message else timed_camera(hz, silent=silent)
    )
    assert errors(read(topics, action=GRIPPING)) == [("stale-value", topic)]


def test_a_limit_for_one_topic_hides_no_other(read):
    topics = {name: at_rate(100, clock, silent=(1, 2)) for name in timed_arm()}
    assert errors(read(topics, max_staleness={"/arm/cmd": 2})) == [("stale-value", "/joint_states")]
    assert errors(read(topics, max_staleness={"/arm/cmd": 2, "default": 0.6})) == []
    assert errors(read(topics, max_staleness=2)) == []


def gripping(measured, sent, joint="gripper"):
    states = at_rate(100, lambda t: joints(a=t / 10, **{joint: measured[t > 1.7]}))
    return timed_arm() | {"/joint_states": states, "/gripper/cmd": scalars({1.51: sent})}


def test_before_its_first_command_a_gripper_is_where_it_is_measured(read):
    episode = read(gripping([0.3, 0.79], 0.8), action=GRIPPING)
    assert (episode.findings, values(episode)[:, -1].tolist()) == ([], [0.3] * 46 + [0.8] * 45)


@pytest.mark.parametrize(
    "topics",
    [
        gripping([0.03, 0.08], 1.0),
        gripping([1, 0], 1.0),
        gripping([0.04, 0], 0.0),
        gripping([0.3, 0.8], 0.8, "elbow"),
    ],
    ids=["metres", "inverted", "only zero", "another joint"],
)
def test_else_its_start_is_asked_for(read, topics):
    assert errors(read(topics, action=GRIPPING)) == [("setting-needed", "/gripper/cmd")]
    episode = read(topics, action=GRIPPING, fill={"/gripper/cmd": 0.25})
    assert (errors(episode), episode.rows.column_names) == (
        [],
        ["task", "timestamp", "action", STATE],
    )
    assert values(episode)[:47, -1].tolist() == [0.25] * 46 + [topics["/gripper/cmd"][1.51]["data"]]


def test_fill_stands_in_for_a_gripper_that_is_never_commanded(read):
    episode = read(timed_arm(), action=GRIPPING, fill={"/gripper/cmd": 0.25})
    assert (episode.findings, values(episode)[:, -1].tolist()) == ([], [0.25] * 91)


def test_an_arm_that_is_commanded_late_is_waited_for(read):
    episode = read(timed_arm() | {"/arm/cmd": at_rate(100, clock, 1)})
    assert ([f.code for f in episode.findings], times(episode)[0]) == (["ends-cut"], 1)
    assert episode.findings[0].problem.startswith("The first 30 and last 0 frames")


def test_a_usual_topic_without_positions_offers_its_other_field(read):
    wheels = at_rate(100, lambda t: {"name": ["left"], "position": [], "velocity": [t]})
    topics = timed_arm() | {"/joint_states": wheels}
    with pytest.raises(Unreadable, match="holds no numbers") as caught:
        read(topics)
    (change,) = caught.value.finding.fixes[0].changes
    assert values(read(topics, **{change.key: change.value}), STATE)[30].tolist() == [1]


@pytest.mark.parametrize(("unit", "faults"), [(1, []), (57, [("setting-needed", "/right/cmd")])])
def test_a_second_arm_that_begins_late_costs_the_first_nothing(read, unit, faults):
    def right(time):
        return 0.2 + max(0, time - 2) / 2

    states = at_rate(100, lambda t: joints(a=t / 10, b=0, c=right(t - 0.03)))
    sent = at_rate(100, lambda t: joints(c=unit * right(t)), 2)
    topics = timed_arm() | {"/joint_states": states, "/right/cmd": sent}
    episode = read(topics, action=["/arm/cmd", "/right/cmd"])
    assert (errors(episode), times(episode)[0]) == (faults, 0)
    if not faults:
        np.testing.assert_allclose(values(episode)[:, 2], [*map(right, times(episode))], atol=0.01)


def test_a_far_point_of_a_trajectory_is_the_target_while_the_arm_moves_to_it(read):
    points = [
        {"positions": [place], "time_from_start": {"sec": second, "nanosec": 10**6}}
        for second, place in [(0, 0.1), (1, 0.2), (2, 0.3)]
    ]
    plan = {0: {"joint_names": ["a"], "points": points}}
    episode = read({"/joint_states": at_rate(100, clock), "/arm JointTrajectory": plan})
    assert (episode.findings, values(episode)[:, 0].tolist()) == (
        [],
        [0.1] + [0.2] * 30 + [0.3] * 60,
    )


@pytest.mark.parametrize(
    "sent", [{0: 0, 2.01: 1}, {n * 0.3: n % 2 for n in range(10)}], ids=["once", "in time"]
)
@pytest.mark.parametrize("settings", [{"state": ["/joint_states", "/jaw"]}, {"keep": ["/jaw"]}])
def test_a_measurement_sent_on_change_does_not_change_early(read, sent, settings):
    episode = read(timed_arm(30) | {"/jaw": scalars(sent)}, max_staleness=3, **settings)
    held = [sent[max(t for t in sent if t <= now + 1e-6)] for now in times(episode)]
    seen = values(episode, "jaw" if "keep" in settings else STATE)[:, -1]
    assert (episode.findings, seen.tolist()) == ([], held)


def test_a_whole_number_is_a_label(read):
    episode = read(timed_arm() | {"/stage Int32": scalars({0: 4, 2.01: 7})}, keep=["/stage"])
    assert (episode.findings, values(episode, "stage")[:, 0].tolist()) == ([], [4] * 61 + [7] * 30)


def stepping(message):
    """The state is the sum of all steps before it."""
    steps = 0.002 * np.sin(np.arange(300)[:, None] / 30 * [1, 2, 3])
    states = np.cumsum(steps, axis=0) - steps
    return {
        "/joint_states": {n / 100: own for n, own in enumerate(states.tolist())},
        "/arm/cmd": {n / 100: message(own) for n, own in enumerate(steps.tolist())},
    }


def jog(step):
    return {"joint_names": list("abc"), "displacements": step, "velocities": []}


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        (jog, {}),
        (list, {"action_type": "delta"}),
        (list, {"groups": {"all": [0, 1, 2]}, "action_type": {"all": "delta"}}),
    ],
)
@pytest.mark.parametrize("fps", [7, 30])
def test_deltas_add_up_to_the_state(read, message, settings, fps):
    episode = read(stepping(message), action=["/arm/cmd"], fps=fps, **settings)
    np.testing.assert_allclose(
        values(episode).cumsum(0)[:-1], values(episode, STATE)[1:], atol=1e-9
    )
    assert {own.action_type for own in episode.meanings["action"].dimensions} == {"delta"}


def test_types_follow_the_order_that_names_gives(read):
    topics = timed_arm() | {"/arm/cmd": at_rate(90, lambda _: joints(x=1.0, y=1.0))}
    stated = {"names": {"action": ["y", "x"]}, "groups": {"one": [0]}}
    episode = read(topics, action_type={"one": "delta"}, **stated)
    assert values(episode)[5].tolist() == [3, 1]


def test_values_that_look_like_steps_are_not_skipped_in_silence(tmp_path, check):
    path = write_timed(tmp_path / "a.mcap", stepping(list))
    assert check(path, *FPS) == {("setting-needed", None)}
    assert check(path, "--fps", 100) == set()


def test_rewards_events_and_labels_keep_their_meaning(read):
    extras = {
        "/reward": at_rate(100, lambda t: {"data": 0.01}, 1),
        "/done": scalars({3.2: True}),
        "/bump": at_rate(100, lambda t: {"data": round(t * 100) == 101}),
        "/button": scalars({0.5: True, 2: True}),
        "/is_intervention": scalars({1.01: True, 2.01: False}),
        "/said String": scalars({1: "left"}),
    }
    episode = read(
        timed_arm() | extras,
        keep=[name.split()[0] for name in extras],
        kinds={"button": "event", "said": "event"},
        fill={"is_intervention": False},
    )
    assert (episode.findings, values(episode, "reward").sum()) == ([], pytest.approx(2))
    rows = {"bump": [30], "button": [15, 60], "done": [90], "said": [30]}
    for key, wanted in (rows | {"is_intervention": list(range(31, 61))}).items():
        assert np.flatnonzero(episode.rows[key].to_pylist()).tolist() == wanted, key


def test_a_fast_topic_can_keep_all_its_samples(read, tmp_path, merge):
    topics = timed_arm(30) | {"/force": at_rate(300, lambda t: [round(t * 300), 7], -0.001)}
    assert "`samples_per_frame` keeps" in str(read(topics, keep=["/force"]).notes)
    assert errors(read(topics, samples_per_frame={"/force": 9})) == [("samples-lost", "/force")]
    kept = to_numpy(read(topics, samples_per_frame={"/force": 10}).rows["force"])
    assert kept[..., 0].tolist() == (10 * FRAMES[:, None] + np.arange(-9, 1)).clip(0).tolist()
    merged = merge(tmp_path / "a.mcap", *FPS, "--set", "samples_per_frame={/force: 10}")
    np.testing.assert_array_equal(rows_of(merged)["force"], kept)


@settings(max_examples=12)
@given(st.sampled_from([10, 15, 30]), RATES, st.sampled_from([7, 10, 30]), st.integers(0, 9))
def test_images_stay_with_their_rows(tmp_path_factory, camera_hz, action_hz, fps, delay):
    topics = {
        "/front": timed_camera(camera_hz, stop=1.5),
        "/joint_states": at_rate(200, clock, -0.2, 1.7),
        "/arm/cmd": at_rate(action_hz, clock, delay / 100 - 0.3, 1.8),
    }
    path = write_timed(tmp_path_factory.mktemp("log") / "a.mcap", topics)
    (episode,) = read_all(path, fps=fps)
    taken = (
        np.array([marks.read_picture(image)[1] for image in pictures_of(path, fps=fps)["front"]])
        / 30
    )
    assert (errors(episode), len(taken)) == ([], len(episode.rows))
    apart = abs(taken - times(episode).clip(max=max(topics["/front"])))
    assert apart.max() <= 0.5 / camera_hz + 0.6 / fps
    assert (values(episode)[:, 0] * 10 <= times(episode) + 0.5 / 200 + 1e-6).all()
