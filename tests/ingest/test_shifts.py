"""Several shifts add up, and cut only the rows that then lack a value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robomill.core.settings.edits import Edit
from tests.ingest.test_retiming import numbered, seeded, written
from tests.kit.lerobot import STATE

FRONT = "observation.images.front"
FRAMES = np.arange(40)
TRIPLE = np.repeat(1.0 * FRAMES[:, None], 3, axis=1)
PARTS = {"state": (STATE, None), "images": (FRONT, None), "all": ("triple", None)}
PARTS |= {"01": ("triple", [0, 1]), "12": ("triple", [1, -1])}


def shift(feature, frames, dimensions=None):
    return {"shift": {"feature": feature, "frames": frames, "dimensions": dimensions}}


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(list(PARTS)), st.integers(-4, 4)), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([None, (3, 33)]),
)
def test_a_row_stays_if_it_has_every_value(moves, of_source, cut):
    steps = [shift(PARTS[part][0], by, PARTS[part][1]) for part, by in moves]
    same = {"scale": {"feature": "triple", "factor": 1}}
    out = written(
        numbered(40, 30, triple=TRIPLE, reward=1.0 + FRAMES, done=FRAMES == 39),
        transforms=[*steps[:of_source], same],
        edit=Edit.model_validate({"transforms": steps[of_source:], "frames": cut}),
    )
    of_values = [["state"], ["images"], ["all", "01"], ["all", "01", "12"], ["all", "12"], []]
    taken = FRAMES[:, None] - [sum(by for part, by in moves if part in own) for own in of_values]
    stays = np.isin(taken, FRAMES).all(axis=1) & np.isin(FRAMES, range(*cut or [40]))
    found = np.c_[out[STATE], out["images"], out["triple"], np.rint(100 * out["action"])]
    assert found.tolist() == taken[stays].tolist()
    assert np.flatnonzero(out["done"]).tolist() == [stays.sum() - 1]
    assert cut or out["reward"].sum() == (1 + FRAMES).sum()


@pytest.mark.parametrize(("feature", "rows", "first"), [(FRONT, 36, 4), (STATE, 32, 8)])
def test_a_shift_after_a_delta_step_does_not_change_what_that_subtracts(feature, rows, first):
    steps = [shift(STATE, -4), {"delta": {}}, shift(feature, -4)]
    out = written(numbered(40, 30), transforms=steps, action_range=[-99, 99])
    assert out["action"] == pytest.approx(FRAMES[:rows] / 100 - FRAMES[4:][:rows])
    assert out[STATE][0] == first


def test_dimensions_count_as_the_steps_between_two_shifts_left_them():
    select = {"select": {"feature": "triple", "dimensions": [2, 0]}}
    steps = [shift("triple", -1, [0]), select, shift("triple", -2, [0])]
    assert written(numbered(40, 30, triple=TRIPLE), transforms=steps)["triple"][0].tolist() == [
        2,
        1,
    ]
