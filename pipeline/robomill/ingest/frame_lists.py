"""Lists among an episode's metadata that have an entry for each frame."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from robomill.core.columns import width_of_column
from robomill.core.episode import ACTION, STATE, Episode
from robomill.core.findings import listed
from robomill.core.vocabulary import words_of

# What is as long as the episode by chance: a pose, a value for each joint, or what is named so.
_POSE = 7
_ONCE = {"init", "initial", "reset", "home", "final", "goal", "names", "tags", "shape", "matrix"}
_ONCE |= {"intrinsic", "intrinsics", "extrinsic", "extrinsics", "calibration", "embedding"}


def with_lists_following(
    episode: Episode, follow: Callable[[str, list[Any]], list[Any]]
) -> Episode:
    """The episode still has its old rows. `follow` takes a list's key and its entries."""
    if not episode.metadata:
        return episode
    rows, settled = episode.rows, dict(episode.frame_lists)
    widths = [width_of_column(rows[key]) for key in (ACTION, STATE) if key in rows.column_names]
    is_telling = len(rows) > _POSE and len(rows) not in widths

    def inside(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: inside(own, (*path, key)) for key, own in value.items()}
        if not isinstance(value, list):
            return value
        seems_so = is_telling and _ONCE.isdisjoint(words_of(" ".join(path)))
        if len(value) == len(rows) and episode.frame_lists.get(path, seems_so):
            settled[path] = True
            return follow(path[-1], value)
        settled.setdefault(path, False)
        return [inside(item, (*path, "")) for item in value]

    metadata = inside(dict(episode.metadata), ())
    names = [key for key in metadata if metadata[key] != episode.metadata[key]]
    note = f"The lists in {listed(names)} have an entry for each frame, and follow the rows."
    notes = [*episode.notes, *[note] * bool(names)]
    return replace(episode, metadata=metadata, frame_lists=settled, notes=notes)
