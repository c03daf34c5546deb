from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.api.direct import looking_at
from robomill.catalog.outlines import read_outlines, read_thumbnails
from robomill.checks.outlines import (
    END,
    HIGH,
    LARGE,
    LOW,
    MEANS,
    SMALL,
    START,
    outlines_of,
    thumbnail_side,
)
from robomill.core.batch import Spans
from tests.kit import marks
from tests.kit.lerobot import FRONT, write_lerobot


@settings(max_examples=40)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
def test_an_outline_depends_on_its_episode_alone(lengths):
    spans, values = Spans(lengths), np.random.default_rng(0).normal(size=(2, sum(lengths)))
    for outline, own in zip(outlines_of(spans, values), spans.slices, strict=True):
        rows = values[:, own]
        edges = [rows.shape[1] * stage // 8 for stage in range(9)]
        means = [rows[:, a : max(b, a + 1)].mean(1) for a, b in pairwise(edges)]
        np.testing.assert_allclose(outline[:, MEANS].T, means, atol=1e-6)
        ends = [rows[:, 0], rows[:, -1], rows.min(1), rows.max(1)]
        np.testing.assert_allclose(outline[:, [START, END, LOW, HIGH]].T, ends, atol=1e-6)


@pytest.mark.parametrize("episodes", [1, 5, 12, 13, 1000])
def test_a_recording_has_twelve_large_thumbnails_at_most(episodes):
    large = [at for at in range(episodes) if thumbnail_side(at, episodes) == LARGE]
    assert len(large) == min(episodes, 12)
    assert np.diff([*large, episodes]).max() <= -(-episodes // 12)


@pytest.mark.parametrize("codec", ["h264", "png"])
def test_ingest_keeps_them_after_the_transforms(codec, tmp_path):
    def grey(episode, frames):
        return np.full_like(frames, 20 + 15 * episode)

    path = write_lerobot(tmp_path / "a", [4] * 14, cameras=[FRONT], codec=codec, pictures=grey)
    halved = {"transforms": [{"scale": {"feature": "action", "factor": 0.5}}]}
    with looking_at(path, halved) as project:
        episodes = project.verdict().catalog.episodes
        starts = read_outlines(episodes, "action")[..., START]
        thumbnails = [own[FRONT] for own in read_thumbnails(episodes)]
    np.testing.assert_allclose(starts, [marks.actions(take, 1)[0] / 2 for take in range(1, 15)])
    assert [own.mean() for own in thumbnails] == pytest.approx(range(20, 230, 15), abs=3)
    assert {own.shape for own in thumbnails} == {(LARGE, LARGE, 3), (SMALL, SMALL, 3)}
