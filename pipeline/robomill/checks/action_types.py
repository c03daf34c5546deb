"""What an episode's own values show of its action: whether it gives positions, or steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robomill.core.batch import Array
from robomill.core.columns import to_matrix
from robomill.core.episode import ACTION, STATE, Episode
from robomill.core.meaning import Dimension, Meaning, counterparts
from robomill.core.vocabulary import is_gripper

# The signs of an action are a text with one of these for each dimension.
NO_SIGN = "-"
IDLE = "0"  # It is 0 throughout, so its type makes no difference.
SWITCH = "g"  # A gripper that nothing names: open or closed.
POSITION = "a"  # The state follows it.
SAME_POSITION = "A"  # The state follows it, in the same units.
STEP = "d"  # The state changes by it.
RATE = "?"  # The state changes in proportion to it: a scaled delta, or a velocity.

_LEAST_FRAMES = 8
_LEADING = 3  # A position or the first joints. The dimensions after them may have another form.
_LAGS = 3
_TINY = 1e-30


def signs_of(episode: Episode) -> str:
    meaning, actions = episode.meanings[ACTION], to_matrix(episode.rows[ACTION]).astype(float)
    signs = np.full(actions.shape[1], NO_SIGN)
    places = _gripper_places(meaning, episode.names.get(ACTION, ()))
    places = [at for at in places if not meaning.dimensions[at].is_difference]
    switches = [at for at in places if _is_switch(actions[:, at])]
    if STATE in episode.meanings and len(actions) >= _LEAST_FRAMES:
        states = to_matrix(episode.rows[STATE]).astype(float)
        names = (episode.names.get(key, ()) for key in (ACTION, STATE))
        pairs = counterparts(meaning, episode.meanings[STATE], *names)
        hands = [places for group, places in meaning.groups.items() if is_gripper(group)]
        for limb in (*_limbs(meaning, switches), *hands):
            if paired := {at: pair for at in limb if (pair := pairs[at]) is not None}:
                sign = _sign(actions[:, list(paired)], states[:, list(paired.values())])
                # A gripper that is told to close goes on closing, as if that were a speed.
                if limb not in hands or sign in (SAME_POSITION, STEP):
                    signs[limb] = sign
    signs[switches] = SWITCH
    signs[~actions.any(axis=0)] = IDLE
    return "".join(signs)


def _gripper_places(meaning: Meaning, names: Sequence[str]) -> list[int]:
    """Where a gripper would be, unless a name or a setting says what is there."""
    width = len(meaning.dimensions)
    if width < 4 or any(map(is_gripper, meaning.groups)):
        return []
    ends = [width - 1, *[width // 2 - 1] * (width >= 8 and width % 2 == 0)]
    is_named = len(names) == width and not names[-1][-1:].isdigit()
    return [
        at
        for at in ends
        if meaning.dimensions[at].group in (None, "other")
        or not (is_named or meaning.dimensions[at].origin == "settings")
    ]


def _is_switch(values: Array) -> bool:
    is_level = abs(values - values.round().clip(-1, 1)) < 0.05
    holds = abs(np.diff(values, prepend=values[0])) < 0.05
    return bool(abs(values).max() > 0.5 and is_level.mean() >= 0.8 and holds.mean() >= 0.6)


def _limbs(meaning: Meaning, switches: Sequence[int]) -> list[list[int]]:
    """Too few dimensions would fit by chance, so small groups are judged with the first limb."""
    groups = [
        [at for at in places if at not in switches]
        for group, places in meaning.groups.items()
        if not is_gripper(group)
    ]
    limbs = [places for places in groups if len(places) >= _LEADING] or [[]]
    limbs[0] = sorted(limbs[0] + [at for own in groups if len(own) < _LEADING for at in own])
    return limbs


def _sign(actions: Array, states: Array) -> str:
    """Most of the leading dimensions must agree."""
    spans = np.ptp(actions, axis=0)
    apart = abs(actions.min(0) - states.min(0)) + abs(actions.max(0) - states.max(0))
    levels, fits, shapes, gains = _relations(actions, states)
    # Scaled steps may span the state's range by chance.
    is_same = (apart < 0.5 * spans) & ~((fits >= 0.9) & (shapes > levels + 0.1))
    moving = np.flatnonzero(actions.any(axis=0))
    lead, enough = moving[:_LEADING], max(1, 2 * len(moving[:_LEADING]) / 3)
    # An arm that rests spans next to nothing, but its action stays by its state.
    is_same[lead] |= (abs(actions - states).max(0) < 0.1 * abs(states).min(0))[lead]
    is_whole = (gains > 0.5) & (gains < 1.25)
    is_exact = is_whole & (fits >= 0.95)
    steps = ~is_same & (is_exact | ((fits >= 0.7) & (shapes >= np.maximum(levels, 0.6))))
    follows = is_same | ((levels >= 0.9) & ~steps)
    if follows[lead].sum() >= enough:
        return SAME_POSITION if is_same[lead].sum() >= enough else POSITION
    stepping = gains[lead][steps[lead]]
    if len(stepping) < enough or stepping.max() > 3 * stepping.min():
        return NO_SIGN
    # A real arm misses a part of each step. A speed would be several times the step.
    is_step = (steps & is_whole)[lead].sum() >= enough and not is_same[moving].any()
    return STEP if is_step else RATE


def _relations(actions: Array, states: Array) -> Array:
    """For each dimension, at the lag that suits it best: how the action correlates with the state,
    how well it gives the state's steps without and with an offset, and by what factor.
    """
    found, count = [], len(actions) - _LAGS
    sent = actions[:count]
    for lag in range(_LAGS):
        reached = states[lag + 1 :][:count]
        steps = reached - states[lag:][:count]
        gains = (sent * steps).sum(axis=0) / ((sent * sent).sum(axis=0) + _TINY)
        centred = [values - values.mean(axis=0) for values in (sent, reached, steps)]
        level, shape = _cosine(centred[0], centred[1]), _cosine(centred[0], centred[2])
        found.append([level, _cosine(sent, steps), shape, gains])
    table = np.array(found)
    best = np.take_along_axis(table, table[:, 1:2].argmax(axis=0, keepdims=True), axis=0)[0]
    return np.vstack([table[:, 0].max(axis=0), best[1:]])


def _cosine(one: Array, other: Array) -> Array:
    sizes = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return np.asarray((one * other).sum(axis=0) / (sizes + _TINY))


def pooled(episodes: Sequence[str]) -> str:
    """The signs that most of these episodes agree on."""
    return "".join(_usual(Counter(signs)) for signs in zip(*episodes, strict=True))


def _usual(counts: Counter[str]) -> str:
    total = counts.total() - counts[IDLE]
    rates, positions = counts[STEP] + counts[RATE], counts[POSITION] + counts[SAME_POSITION]
    if not total:
        return IDLE
    if 2 * counts[SWITCH] >= total:
        return SWITCH
    if rates > positions and 2 * rates >= total:
        return STEP if 3 * counts[STEP] >= 2 * total else RATE
    if 2 * positions >= total:
        return SAME_POSITION if 2 * counts[SAME_POSITION] >= total else POSITION
    return NO_SIGN


def with_signs(meaning: Meaning, signs: str) -> Meaning:
    if not signs:
        return meaning
    return meaning.with_dimensions(map(_with_sign, meaning.dimensions, signs))


def _with_sign(dimension: Dimension, sign: str) -> Dimension:
    if is_in_doubt(dimension, sign):
        return replace(dimension, action_type=None, origin=None)
    is_held = sign == SWITCH or (sign == SAME_POSITION and _is_called_delta(dimension))
    if is_held and dimension.action_type != "absolute":
        return dimension.typed("absolute", "data")
    if dimension.action_type is None and sign in (POSITION, SAME_POSITION, STEP):
        return dimension.typed("delta" if sign == STEP else "absolute", "data")
    return dimension


def is_in_doubt(dimension: Dimension, sign: str) -> bool:
    """Converters make actions absolute, and leave the file's word for them as it was."""
    if dimension.action_type is None:
        return sign == RATE
    return sign == SAME_POSITION and _is_called_delta(dimension) and not is_gripper(dimension.group)


def _is_called_delta(dimension: Dimension) -> bool:
    return dimension.origin != "settings" and dimension.action_type == "delta"
