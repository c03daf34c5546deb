import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill import SettingsError, WindowSampler
from robomill.core.cache import SharedCache
from robomill.training.sampler import Lookahead


@settings(max_examples=60)
@given(st.integers(1, 200), st.integers(1, 5), st.integers(1, 5), st.integers(0, 40))
def test_ranks_share_an_epoch_and_any_number_of_them_resume_it(count, before, after, steps):
    def drawn(world_size, start=0):
        ranks = (WindowSampler(range(count), 3, start, n, world_size) for n in range(world_size))
        return [window for step in zip(*ranks, strict=True) for window in step]

    (whole, first) = drawn(1), drawn(before)[: steps * before]
    assert sorted(whole) == list(range(count))
    together = first + drawn(after, len(first))
    assert together == whole[: len(together)]
    assert count - len(together) < after


def test_the_order_is_shuffled_over_all_windows_and_differs_by_seed_and_epoch():
    orders = [list(WindowSampler(range(1000), e, seed=s)) for e, s in ((0, 0), (1, 0), (0, 1))]
    assert len(set(map(tuple, orders))) == 3
    assert all(len({window // 100 for window in order[:50]}) >= 9 for order in orders)


@pytest.mark.parametrize("wrong", [{"rank": 1}, {"start": 11}, {"epoch": -1}, {"world_size": 0}])
def test_a_wrong_place_is_refused(wrong):
    with pytest.raises(SettingsError):
        WindowSampler(range(10), **wrong)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("order", [list(WindowSampler(range(500))), list(range(500))])
def test_a_worker_guesses_each_of_its_later_batches_once(order, workers):
    own = [order[at : at + 16] for at in range(0, 500, 16)][workers - 1 :: workers]
    lookahead = Lookahead()
    guessed = [b for batch in pickle.loads(pickle.dumps(own)) for b in lookahead.after(batch, 500)]
    assert guessed == own[3:]


def test_the_cache_keeps_to_its_limit_and_forgets_failures():
    cache, loads = SharedCache(10), []

    def get(key):
        return cache.get(key, lambda: loads.append(key) or b"1234", len)

    for key in "abacb":
        get(key)
    assert (loads, cache.bytes) == (list("abcb"), 8)
    with pytest.raises(ZeroDivisionError):
        cache.get("d", lambda: 1 / 0, len)
    assert get("d") == b"1234"
