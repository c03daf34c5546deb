"""How each dimension of an episode's action goes with each of its state, in a few numbers.

The action is read in two ways: as a position, which the state reaches, and as a step, which the
state makes. Means, deviations and correlations give the error of any linear relation between the
two, so an episode can be held against its source later, without its rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from robomill.checks.measures.motion import TINY, Floats, Motion, centred_unit, frames_in
from robomill.checks.measures.state_lags import LONGEST_SECONDS
from robomill.core.batch import Array, Batch

POSITION, STEP = 0, 1
LEAST_FRAMES = 16
MOST_DIMENSIONS = 128  # Of the action, and of the state.
_STEP_SECONDS = 0.2  # Long enough to even out a drive's inertia and a sensor's noise.
_LAGS_TRIED = 8


class Series(NamedTuple):
    """An action's and a state's dimension side by side, in arrays of any one shape."""

    sent: Floats  # The mean.
    sent_deviation: Floats
    reached: Floats
    reached_deviation: Floats
    correlation: Floats

    def at(self, *index: Array | slice | int | None) -> "Series":
        return Series._make(own[index] for own in np.broadcast_arrays(*self))

    def miss(self, gain: Floats | float, bias: Floats | float) -> Floats:
        """The mean of `reached - (gain * sent + bias)`."""
        return self.reached - gain * self.sent - bias

    def scatter(self, gain: Floats | float) -> Floats:
        """Its variance."""
        expected, found = gain * self.sent_deviation, self.reached_deviation
        return np.maximum(found**2 + expected**2 - 2 * self.correlation * expected * found, 0)

    def error(self, gain: Floats | float, bias: Floats | float) -> Floats:
        """Its mean square."""
        return self.scatter(gain) + self.miss(gain, bias) ** 2

    @property
    def covariance(self) -> Floats:
        return self.correlation * self.sent_deviation * self.reached_deviation

    @property
    def gain(self) -> Floats:
        """That of the best line."""
        return self.covariance / (self.sent_deviation**2 + TINY)

    def gain_through(self, bias: Floats | float) -> Floats:
        product = self.covariance + self.sent * (self.reached - bias)
        return product / (self.sent_deviation**2 + self.sent**2 + TINY)


class Moments(NamedTuple):
    """The first axis holds the episodes, and the second, if there are more, the two readings."""

    action: Floats  # (episodes, readings, dimensions, a mean and a deviation)
    state: Floats
    correlations: Array  # (episodes, readings, the action's dimensions, the state's)
    start: Floats  # (episodes, dimensions): the first state.

    def series(self, readings: Array | int, sent: Array | int, reached: Array | int) -> Series:
        """As (episodes, *the shape that the three indices broadcast to)."""
        readings, sent, reached = np.broadcast_arrays(readings, sent, reached)
        action, state = self.action[:, readings, sent], self.state[:, readings, reached]
        correlation = self.correlations[:, readings, sent, reached].astype(float)
        return Series(action[..., 0], action[..., 1], state[..., 0], state[..., 1], correlation)

    def episode(self, at: int) -> "Moments":
        return Moments._make(own[at : at + 1] for own in self)


def unpack_moments(packed: Sequence[bytes], action_width: int, state_width: int) -> Moments:
    sent, reached = min(action_width, MOST_DIMENSIONS), min(state_width, MOST_DIMENSIONS)
    shapes = [(2, sent, 2), (2, reached, 2), (reached,), (2, sent, reached)]
    layout = np.dtype(list(zip("asfc", ["<f4", "<f4", "<f4", "<f2"], shapes, strict=True)))
    table = np.frombuffer(b"".join(packed), layout)
    action, state, start = (table[name].astype(float) for name in "asf")
    return Moments(action, state, table["c"], start)


def take_moments(batch: Batch, action: Motion, state: Motion, lags: Floats) -> Iterator[bytes]:
    """The state is first moved by its `lags`. An episode that is too short gets nothing."""
    window, reach = frames_in(_STEP_SECONDS, batch.fps), frames_in(LONGEST_SECONDS, batch.fps)
    sent, reached = action.values[:MOST_DIMENSIONS], state.values[:MOST_DIMENSIONS]
    for own, lag in zip(batch.spans.slices, lags[:MOST_DIMENSIONS].T, strict=True):
        count = own.stop - own.start
        if count < LEAST_FRAMES or not len(sent) or not len(reached):
            yield b""
        else:
            yield _moments(sent[:, own], reached[:, own], lag, min(window, count // 8), reach)


def _moments(action: Floats, state: Floats, lags: Floats, window: int, reach: int) -> bytes:
    totals = action.cumsum(axis=1) - action
    steps = totals[:, window:] - totals[:, :-window]
    if np.isnan(lags[0]):
        lags = np.full(len(state), _likeliest_lag(action, steps, state, window, reach))
    first = max(0, -int(lags.min()))
    count = action.shape[1] - max(0, int(lags.max())) - window - first
    starts = np.arange(len(state)) * state.shape[1] + first + lags.astype(int)
    moved = state.ravel().take(starts[:, None] + np.arange(count + window))
    both = np.empty((2, len(action) + len(state), count))
    sent, reached = both[:, : len(action)], both[:, len(action) :]
    sent[POSITION], sent[STEP] = action[:, first:][:, :count], steps[:, first:][:, :count]
    reached[POSITION] = moved[:, :count]
    np.subtract(moved[:, window:], moved[:, :count], out=reached[STEP])
    means = both.sum(axis=-1) / count
    both -= means[..., None]
    sizes = np.sqrt(np.vecdot(both, both))
    sizes[sizes < 1e-9 * abs(means)] = 0  # What rounding leaves of a constant.
    products = sizes[:, : len(action), None] * sizes[:, None, len(action) :]
    correlations = sent @ reached.swapaxes(1, 2) / np.where(products, products, np.inf)
    figures = np.stack([means, sizes / count**0.5], axis=-1)
    figures[STEP] /= window
    parts = figures[:, : len(action)], figures[:, len(action) :], state[:, 0]
    packed = np.concatenate(parts, axis=None, dtype="<f4"), correlations.astype("<f2")
    return b"".join(own.tobytes() for own in packed)


def _likeliest_lag(action: Floats, steps: Floats, state: Floats, window: int, reach: int) -> int:
    """Of those that a robot has by nature, whatever the order and the signs of the dimensions."""
    reach = min(reach, action.shape[1] // 6)
    lags, count = np.arange(0, reach + 1, -(-reach // _LAGS_TRIED)), steps.shape[1] - reach
    sent = centred_unit(np.stack([action[:, window:] - action[:, :-window], steps])[..., :count])
    changes = state[:, window:] - state[:, :-window]
    reached = centred_unit(changes[:, lags[:, None] + np.arange(count)])
    fits = (sent.reshape(-1, count) @ reached.reshape(-1, count).T) ** 2
    fits = fits.reshape(2, len(action), len(state), len(lags)).max(axis=(0, 2))
    return int(lags[(fits**2).sum(axis=0).argmax()])
