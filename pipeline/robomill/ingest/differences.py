"""What a `delta` step made, at a new rate.

A target less the state is the state's next move, and the target's lead over where that ends. Moves
are summed or shared like any increment. The lead is held, or a robot's lag would add up.
"""

import numpy as np

from robomill.core import rotations
from robomill.core.columns import to_matrix
from robomill.core.episode import ACTION, STATE, Episode
from robomill.core.findings import Unreadable
from robomill.core.layout import meaning_of
from robomill.core.meaning import Dimension, Meaning, counterparts, rotation_runs
from robomill.core.timeline import Array, Timeline


def differences_at(episode: Episode, timeline: Timeline) -> tuple[list[int], Array]:
    """Return their places in the action, and their values in the timeline's rows."""
    action = episode.meanings[ACTION]
    places = [at for at, own in enumerate(action.dimensions) if own.is_difference]
    dimensions = action.picked(places).dimensions
    zero, units = np.array([(own.zero, own.radians) for own in dimensions]).T
    steps = (to_matrix(episode.rows[ACTION])[:, places] - zero) * units
    states = _states_of(episode, places)
    if not np.isfinite([steps, states]).all():  # It has its finding, and is written nowhere.
        return places, to_matrix(episode.rows[ACTION])[timeline.rows][:, places]
    turns = [(run, str(dimensions[run.start].rotation)) for run in rotation_runs(dimensions)]
    moves = np.diff(states, axis=0)
    for run, form in turns:
        moves[:, run] = rotations.between(states[:-1, run], states[1:, run], form)
    moves = np.vstack([moves, steps[-1:]])  # No state shows where the last step led.
    leads = steps - moves
    plain = [Dimension(action_type="delta", rotation=own.rotation) for own in dimensions]
    # At a rate of 1, no turn is too large to be composed.
    moved = timeline.commands(moves, np.arange(len(moves)), plain, rate=1)
    values = moved + leads[timeline.ends]
    for run, form in turns:
        lead = rotations.between(moves[:, run], steps[:, run], form)[timeline.ends]
        values[:, run] = rotations.in_turn(moved[:, run], lead, form)
    return places, values / units + zero


def _states_of(episode: Episode, places: list[int]) -> Array:
    state = meaning_of(episode, STATE) if STATE in episode.rows.column_names else Meaning()
    names = (episode.names.get(key, ()) for key in (ACTION, STATE))
    pairs = counterparts(episode.meanings[ACTION], state, *names)
    if None in (own := [pairs[at] for at in places]):
        problem = "Actions that a `delta` step made need their state to change their rate."
        raise Unreadable("setting-wrong", problem, "Keep the state, or the rate.")
    return to_matrix(episode.rows[STATE])[:, np.array(own)].astype(float)
