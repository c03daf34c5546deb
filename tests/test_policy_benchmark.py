"""The parts of `make bench-policy` that need no simulator."""

import numpy as np
import pytest

from benchmarks.policy.curating import curated
from benchmarks.policy.demonstrations import Demonstration
from benchmarks.policy.learning import train
from benchmarks.policy.results import Result, tables
from tests.kit.running import COMMAND


def _demonstration(seed):
    random = np.random.default_rng(seed)
    actions = 0.5 + np.sin(np.arange(80)[:, None] / [5, 7, 9, 11] + random.normal(0, 0.1, 4))
    states = np.hstack([0.01 * (actions.cumsum(axis=0) - actions), random.random((80, 6))])
    return Demonstration(states, actions, True)


@pytest.mark.slow
def test_the_command_s_output_comes_back_with_what_it_was_not_shown():
    given = list(map(_demonstration, range(10)))
    true = given[4].actions.copy()
    given[4].actions[:, 1] *= -1
    assert list(curated(COMMAND, given, 4, "drop")) == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    fixed = curated(COMMAND, given, 4, "fix")[4]
    assert fixed.actions == pytest.approx(true, abs=1e-6)
    assert fixed.states == pytest.approx(given[4].states, abs=1e-6)


@pytest.mark.slow
def test_the_policy_learns_a_function_that_is_not_linear():
    states = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    policy = train(states[:500], abs(states[:500]), 0)
    assert policy(states[500:]) == pytest.approx(abs(states[500:]), abs=0.05)


def test_the_gap_that_is_closed_is_that_of_the_means():
    rates = [(0.4, 0.8, 0.9), (0.5, 0.7, 0.8)] * 3
    results = [
        Result("unseen", "task", 0, True, success, 0.7, {"late": 3}, {"late": 1})
        for success in ({"raw": a, "random": a, "robomill": b, "clean": c} for a, b, c in rates)
    ]
    lines = list(tables(results))
    assert "| 6 | 45% ± 2 | 45% ± 2 | 75% ± 2 | 85% ± 2 | 75% (" in lines[2]
    assert lines[-1] == "| late | 18 | 12 |"
