"""What no body does: an action that zigzags or is a copy, a state that jumps or freezes."""

import numpy as np

from robomill.checks.measures.motion import Floats, Motion, centred_unit, frames_in
from robomill.checks.measures.state_lags import Pairs
from robomill.core.batch import Array, Spans

_BLOCK = 16  # Frames. White noise turns back in two of three, at any frame rate.
_LEAST_TURNS = 7
FRAMES_FOR_NOISE, FRAMES_FOR_JUMPS = _BLOCK + 2, 8  # The least that an episode needs.
_WILD = 0.08  # Of a dimension's span.
_FORGETFUL = 0.25  # The correlation of one frame with the next.
_ALONE = 4  # How many times a jump exceeds the steps around it.
_FROZEN_SECONDS = 0.4


def find_jitter(spans: Spans, action: Motion) -> Floats:
    """Return the size of the zigzag where it is worst, and the first and stop of its frames."""
    jitter = np.zeros((3, *action.span.shape))
    judged = spans.lengths >= FRAMES_FOR_NOISE
    if not judged.any():
        return jitter
    lasts = spans.lengths[judged] - FRAMES_FOR_NOISE
    blocks = Spans((-(-lasts // _BLOCK) + 1).tolist())
    # The last block overlaps the one before it.
    starts = np.minimum(blocks.frames * _BLOCK, blocks.spread(lasts))
    frames = (blocks.spread(spans.starts[judged]) + starts)[:, None] + np.arange(_BLOCK)
    turns = action.steps[:, 1:] * action.steps[:, :-1]
    # Most blocks are settled by their number of turns, and need no sorting.
    backs = (turns < 0).view(np.uint8).take(frames.T, axis=1).sum(axis=1, dtype=np.uint8)
    dimension, block = np.nonzero(backs >= _LEAST_TURNS)
    sizes = np.zeros(backs.shape)
    ordered = np.sort(turns[dimension[:, None], frames[block]])
    sizes[dimension, block] = np.sqrt(-ordered[:, _LEAST_TURNS - 1])
    worst = blocks.reduce(np.maximum, sizes)
    strong = np.where(sizes >= 0.25 * blocks.spread(worst), starts, np.nan)
    first, last = blocks.reduce(np.fmin, strong), blocks.reduce(np.fmax, strong)
    jitter[:, :, judged] = worst, first, last + FRAMES_FOR_NOISE
    return jitter


def are_all_noise(
    spans: Spans, action: Motion, state: Motion, jitter: Floats, are_targets: Array
) -> Array:
    """Tell from each episode alone, so that a source with nothing but noise does not pass."""
    found: Array = np.logical_or.reduce(jitter > _WILD * action.span)
    for at in np.flatnonzero(found).tolist():
        own = action.episode(spans, at), state.episode(spans, at)
        found[at] = _is_all_noise(*own, jitter[:, at], are_targets[at])
    return found


def _is_all_noise(action: Motion, state: Motion, jitter: Floats, is_target: bool) -> bool:
    # A resting arm trembles by a tick, which is its whole span.
    moving = ~action.switches & (action.span > 0.02 * action.span[~action.switches].max(initial=0))
    wild = jitter[moving] > _WILD * action.span[moving]
    commands = action.values[moving]
    if not is_target:
        later, earlier = centred_unit(commands[:, 1:]), centred_unit(commands[:, :-1])
        wild &= np.vecdot(later, earlier) < _FORGETFUL
        wild &= ~_are_steps_of(commands, state)
    return bool(2 * np.count_nonzero(wild) > len(wild))


def _are_steps_of(commands: Floats, state: Motion) -> Array:
    """A delta action may be as uneven as noise, but the state follows it."""
    steps = centred_unit(state.steps)
    matches = [np.abs(centred_unit(own) @ steps.T) for own in (commands[:, :-1], commands[:, 1:])]
    by_chance = min(0.85, 4 / steps.shape[1] ** 0.5)
    return np.asarray(np.max(matches, axis=(0, 2), initial=0) > max(0.5, by_chance))


def find_copies(spans: Spans, pairs: Pairs, action: Motion, state: Motion) -> Floats:
    """0 where most of the action is the state itself, 1 where it is the next state, or NaN."""
    found = np.full(len(spans.lengths), np.nan)
    moves = ((action.span > 0) & ~action.switches)[pairs.own]
    # The first two frames settle nearly every episode.
    firsts = state.values[
        pairs.other[:, None, None], (spans.starts[:, None] + [0, 1]).clip(max=spans.rows[-1])
    ]
    is_like = np.isclose(
        firsts, action.values[pairs.own[:, None], spans.starts][..., None], 1e-6, 0
    )
    is_open = 2 * (is_like.any(axis=-1) & moves).sum(axis=0) > moves.sum(axis=0)
    for at in np.flatnonzero(is_open & (spans.lengths >= FRAMES_FOR_JUMPS)).tolist():
        sent = action.values[pairs.own[moves[:, at]], spans.slices[at]][:, :-1]
        reached = state.values[pairs.other[moves[:, at]], spans.slices[at]]
        for ahead, own in enumerate((reached[:, :-1], reached[:, 1:])):
            if 2 * (abs(sent - own) <= 1e-6 * abs(own)).all(axis=1).sum() > len(sent):
                found[at] = ahead
    return found


def find_jumps(spans: Spans, state: Motion, action: Motion, fps: float | None) -> Floats:
    """Return five of StateFigures: each dimension's largest lone step, and the rest."""
    jumps = np.stack([state.span, state.largest, *np.zeros((3, *state.span.shape))])
    reach, counts = frames_in(0.25, fps, least=4), spans.lengths
    sudden = (state.largest > 0.15 * state.span) & (state.largest * counts > _ALONE * state.path)
    for at in np.flatnonzero(sudden.any(axis=0) & (counts >= FRAMES_FOR_JUMPS)).tolist():
        steps, commands = state.episode(spans, at).steps, action.episode(spans, at)
        for dimension in np.flatnonzero(sudden[:, at]).tolist():
            if jump := _jump(steps[dimension], commands, reach):
                jumps[:, dimension, at] = jump
    return jumps


def _jump(steps: Floats, action: Motion, reach: int) -> tuple[float, ...] | None:
    sizes = np.abs(steps)
    at = int(sizes.argmax())
    size, start = sizes[at], max(0, at - 2)
    # The second largest may be the way back.
    if size < _ALONE * sorted(sizes[max(0, at - reach) : at + reach + 1].tolist())[-3]:
        return None
    back = np.flatnonzero(steps[start : at + 3] * steps[at] < -0.5 * size**2)
    if not len(back) and _switched(action, at - 2 * reach, at + 2):
        return None
    rest = np.where(sizes > size / 2, 0, steps)
    # A flag or a counter has nothing but such steps.
    if not rest.any() and (size == 1 or not len(back)):
        return None
    frame = min([at, *(start + back)]) + 1
    return np.ptp(np.cumsum(rest)), np.abs(rest).max(), size, frame, len(back) > 0


def _switched(action: Motion, start: int, stop: int) -> bool:
    snaps = action.sizes[action.switches, max(0, start) : stop]
    return bool((snaps > 0.5 * action.largest[action.switches, None]).any())


def find_freezes(
    spans: Spans, state: Motion, action: Motion, lags: Floats, fps: float | None
) -> Floats:
    """Return the first and stop of the longest run of equal states while the action went on."""
    changes = state.sizes.sum(axis=0) > 0
    least = np.minimum(frames_in(_FROZEN_SECONDS, fps, least=5), (spans.lengths // 4).clip(12))
    frozen = np.zeros((2, len(lags)))
    for at in np.flatnonzero(spans.sum(~changes) > least).tolist():
        own, lag = changes[spans.slices[at]][:-1], int(np.nan_to_num(lags[at]))
        frozen[:, at] = _freeze(own, action.episode(spans, at), lag, least[at]) or 0
    return frozen


def _freeze(changes: Array, action: Motion, lag: int, least: int) -> tuple[int, int] | None:
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(changes) + 1]])
    lengths = np.diff(edges)
    if len(lengths) == 1:
        return (0, int(edges[-1])) if action.weights.any() else None
    # A slow sensor holds every reading for a while.
    least = max(least, 3 * int(np.sort(lengths)[(len(lengths) - 1) // 2]))
    mean_speed = (action.weights @ action.sizes).mean()
    for run in sorted(np.flatnonzero(lengths > least).tolist(), key=lambda at: -lengths[at]):
        start, stop = edges[run : run + 2].tolist()
        # The last commands of the run were not due yet.
        commands = action.sizes[:, max(0, start - lag) : max(0, stop - 1 - lag)]
        speeds = commands * action.weights[:, None]
        if np.count_nonzero(action.weights) > 2:
            speeds[speeds.sum(axis=1).argmax()] = 0  # A gripper may close on something hard.
        if np.count_nonzero(speeds.sum(axis=0) > 0.1 * mean_speed) >= least:
            return start, stop
    return None
