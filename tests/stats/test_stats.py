import numpy as np
import pytest

from robomill.core.errors import SettingsError
from robomill.core.layout import Column, Layout
from robomill.core.meaning import Dimension, Meaning
from robomill.stats.exact import by_dimension, exact_stats, per_episode
from robomill.stats.windows import relative_mask
from robomill.training.normalizer import Normalizer, flat_dimensions
from tests.kit.oracle import assert_stats


@pytest.mark.parametrize("seed", range(24))
def test_stats_equal_numpys_in_any_number_of_blocks(tmp_path, seed):
    chance = np.random.default_rng(seed)
    lengths = chance.integers(1, 300, chance.integers(1, 12))
    count = lengths.sum()
    columns = [
        chance.normal(0, 10.0 ** chance.integers(-20, 20), count),
        chance.integers(-2, 3, count),
    ]
    columns += [np.full(count, -0.1), 100 + chance.normal(0, 0.01, count)]
    values = np.column_stack(columns).astype([np.float32, np.float64][seed % 2])
    parts = np.split(values, np.cumsum(lengths)[:-1])
    result = exact_stats(({"x": part} for part in parts), tmp_path)["x"]
    assert_stats(result, values)
    assert (result["count"], result["std"][2]) == ([count], 0)
    each = per_episode(by_dimension(values), lengths)
    for number, part in enumerate(parts):
        assert_stats({name: figures[number] for name, figures in each.items()}, part)


@pytest.fixture
def awkward(tmp_path):
    """Ordinary, constant, barely moving, and a gripper that closes once."""
    chance = np.random.default_rng(0)
    values = np.column_stack(
        [
            chance.normal(5, 3, 500),
            np.full(500, 7.0),
            chance.uniform(0, 1e-6, 500),
            np.arange(500) == 9,
        ]
    )
    return values, exact_stats([{"x": values}], tmp_path)["x"]


@pytest.mark.parametrize("mode", ["min_max", "quantile", "mean_std"])
def test_each_mode_has_an_inverse_and_blows_nothing_up(awkward, mode):
    values, stats = awkward
    normalizer = Normalizer(stats, mode)
    scaled = normalizer.normalize(values)
    expected = values.copy()
    if mode == "quantile":
        expected[:, 0] = values[:, 0].clip(stats["q01"][0], stats["q99"][0])
    np.testing.assert_allclose(normalizer.unnormalize(scaled), expected, atol=1e-5)
    if mode == "mean_std":
        np.testing.assert_allclose([scaled[:, 0].mean(), scaled[:, 0].std()], [0, 1], atol=1e-5)
    else:
        assert scaled[:, [0, 3]].min(axis=0).tolist() + scaled[:, [0, 3]].max(axis=0).tolist() == [
            -1,
            -1,
            1,
            1,
        ]
    assert np.abs(scaled[:, 1:3]).max() < 1e-5
    assert np.abs(normalizer.normalize(values[0] + 0.5)[1:3]).max() < 0.51


def test_flat_dimensions_are_reported(awkward):
    assert flat_dimensions(awkward[1]) == ([1, 2], [3])


def test_a_relative_action_is_not_paired_with_another_value_of_the_state():
    def layout(*state):
        names = {"action": ("x", "y", "grip"), "observation.state": state}
        return Layout(30, {key: Column("float32", (3,), own) for key, own in names.items()}, {})

    for names in (("x", "y", "width"), ("a", "b", "c"), ()):
        assert relative_mask(layout(*names), [-1]).tolist() == [True, True, False]
    with pytest.raises(SettingsError, match="x is dimension 0 of the action, but 1 of the state"):
        relative_mask(layout("elbow", "x", "y"), [-1])


def test_the_state_is_not_subtracted_from_a_delta():
    meaning = Meaning(dimensions=(Dimension(), Dimension(action_type="delta")))
    column = Column("float32", (2,), meaning=meaning)
    layout = Layout(30, {"action": column, "observation.state": column}, {})
    assert relative_mask(layout, [1]).tolist() == [True, False]
    with pytest.raises(SettingsError, match="dimension 1 of the action is a delta"):
        relative_mask(layout, [])
