import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.checks.measures.assess import assess
from robomill.checks.measures.signals import Signals
from robomill.core.columns import to_column
from robomill.core.episode import Episode
from robomill.ingest import reading
from tests.kit.lerobot import write_lerobot
from tests.kit.motion import checked_together, demonstration, episode_of, late
from tests.kit.oracle import snapshot


def _put(values, value):
    values[len(values) // 2, 1] = value


def _hold(values, stretch):
    values[stretch] = values[stretch][:1]


HABITS = {
    "sound": lambda action, state, times: None,
    "out of range": lambda action, state, times: _put(action, 50),
    "huge": lambda action, state, times: _put(state, 1e37),
    "action NaN": lambda action, state, times: _put(action, np.nan),
    "state inf": lambda action, state, times: _put(state, np.inf),
    "jump": lambda action, state, times: _put(state, 3),
    "frozen": lambda action, state, times: _hold(state, slice(20, 50)),
    "idle start": lambda action, state, times: _hold(action, slice(35)),
    "idle end": lambda action, state, times: _hold(action, slice(-35, None)),
    "noisy": lambda action, state, times: np.copyto(action, np.sin(1e4 * action)),
    "coarse": lambda action, state, times: np.copyto(action, action.round(1)),
    "wrapped": lambda action, state, times: np.copyto(state, 9 * state % (2 * np.pi)),
    "late": lambda action, state, times: np.copyto(state, late(state, 9)),
    "gap": lambda action, state, times: np.add(times, times > 0.3, out=times),
}


def _episode(seed, count, habit):
    action, state = (values[:count].copy() for values in demonstration(seed, 120))
    HABITS[habit](action, state, times := np.arange(count) / 30)
    episode = episode_of(action, state)
    return Episode(episode.rows.append_column("timestamp", to_column(times)), fps=30)


def _outcome(checked):
    checked.record.position = 0
    return (
        checked.record,
        checked.findings,
        checked.arrays,
        checked.first_row,
        checked.episode.rows.shape,
    )


LENGTHS = st.sampled_from([1, 2, 3, 8, 17, 18, 24, 34]) | st.integers(40, 120)
EPISODES = st.builds(_episode, st.integers(0, 3), LENGTHS, st.sampled_from(list(HABITS)))


@settings(max_examples=60)
@given(st.lists(EPISODES, min_size=2, max_size=7), st.booleans())
@pytest.mark.slow
def test_nothing_of_an_episode_depends_on_its_neighbours(episodes, trim_idle):
    together = checked_together(episodes, trim_idle=trim_idle)
    alone = [checked_together([episode], trim_idle=trim_idle)[0] for episode in episodes]
    assert list(map(_outcome, together)) == list(map(_outcome, alone))


def test_the_size_of_a_batch_changes_no_byte_of_the_output(tmp_path, monkeypatch, merge):
    source = write_lerobot(tmp_path / "a", [9, 1, 30, 4, 12], cameras=())
    whole = merge(source, name="whole")
    monkeypatch.setattr(reading, "_BATCH_BYTES", 1)
    single = merge(source, name="single")
    assert snapshot(whole / "data") == snapshot(single / "data")
    assert snapshot(whole / "meta/episodes") == snapshot(single / "meta/episodes")


def _assessed(habits):
    episodes = [_episode(seed, 120, habit) for seed, habit in enumerate(habits)]
    found = checked_together(episodes, action_range=[-2, 2])
    signals = (Signals(c.record.measured, c.arrays["signals"], c.arrays["moments"]) for c in found)
    return assess([("", own) for own in signals])


def test_a_damaged_episode_gets_its_warnings_and_changes_no_others_measures(monkeypatch):
    def both(action, state, times):
        action += 5
        _put(state, 3)

    monkeypatch.setitem(HABITS, "both", both)
    without, result = _assessed(["sound"] * 5), _assessed(["sound"] * 5 + ["both"])
    codes = [(at, finding.code) for at, finding in result.findings]
    assert codes == [(5, "state-jump"), (5, "action-mismatch")]
    assert result.measures[:5] == without.measures
    assert result.measures[5].outlier is None


@pytest.mark.parametrize("transforms", [[], [{"scale": {"feature": "action", "factor": 2}}]])
@pytest.mark.parametrize(
    ("habit", "code"),
    [
        ("out of range", "action-out-of-range"),
        ("action NaN", "action-not-finite"),
        ("gap", "timestamp-gap"),
    ],
)
def test_one_error_hides_no_other_finding(habit, code, transforms):
    rows, black = _episode(0, 60, habit).rows, np.zeros((60, 8, 8, 3), np.uint8)
    cameras = episode_of(black[:, 0, 0], cameras={"front": black}).cameras
    episode = Episode(rows, cameras, 30, success=False)
    (checked,) = checked_together([episode], task=" ", transforms=transforms)
    others = ["task-blank", "episode-failed", "picture-black"]
    assert [finding.code for finding in checked.findings] == [code, *others]
