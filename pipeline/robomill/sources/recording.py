"""What a reader is: one file or dataset folder that gives episodes, as its settings ask."""

import contextlib
import fnmatch
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from robomill.core.episode import Episode
from robomill.core.findings import Finding, Unreadable, listed
from robomill.core.fixes import SetOption, asking, fix
from robomill.core.settings import Source
from robomill.sources.legend import Legend

_ONLY_FOR = {
    "splits": "RLDS datasets and HDF5 files with masks",
    "last_step": "RLDS datasets, tables, and HDF5 files like ALOHA's or robomimic's",
    "table": "folders with a table",
    "time_key": "folders with a table",
    "episode_key": "tables, and HDF5 files without a group for each episode",
    "clock": "MCAP logs and ROS bags",
    "join_parts": "MCAP logs and ROS bags",
    "max_staleness": "MCAP logs and ROS bags",
    "samples_per_frame": "MCAP logs and ROS bags",
}


class Recording(contextlib.ExitStack):
    """Opening is cheap, and episodes are read in any order. Closing releases its files.

    A setting may spell a key as it is stored or as it is written, or name a group above it.
    """

    format: str
    robot_type: str | None = None
    usual_fps: float | None = None  # Its recorder's default, which is only ever proposed.
    # False where a file is one episode with no number of its own.
    numbered = True
    # True where an episode's number is only its place, and so shifts when others come or go.
    numbers_are_places = False
    legend: Legend | None = None  # Only in an export of robomill's.
    # True where reaching an episode costs as much as reading all before it.
    reads_in_order = False
    # False where a slash in a key does not mean that one key lies inside another.
    has_groups = True
    further_keys: Sequence[str] = ()  # What `drop` may name besides columns and cameras.
    own_settings: Sequence[str] = ()  # Those it follows, of the ones that most formats do not.

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__()
        self.path = path
        self.source = source
        self.numbers: Sequence[int] = ()
        self.metadata: dict[str, Any] = {}
        self.survey()

    def survey(self) -> None:
        """Find the episodes."""

    @abstractmethod
    def read(self, position: int) -> Episode:
        """Return the episode `numbers[position]`, or raise Unreadable."""

    def inspect(self) -> Iterator[Finding]:
        """Yield the faults that only the recording as a whole shows."""
        return iter(())

    def files_of(self, position: int) -> Sequence[Path] | None:
        """Those that reading the episode and its images opens. None if that may be any."""
        return None

    def number_by_name(self, name: str) -> None:
        """For a recording of one episode, which may be named like episode_7."""
        number = re.fullmatch(r"episode_?(\d{1,9})", name)
        self.numbered = number is not None
        self.numbers = [int(number[1]) if number else 0]

    def chosen_splits(self, present: Collection[str]) -> Collection[str]:
        if unknown := set(self.source.splits or ()).difference(present):
            problem = f"`splits` names {listed(sorted(unknown))}; the splits are {listed(present)}."
            raise Unreadable("setting-wrong", problem, asking("Choose among them", "splits"))
        return self.source.splits or present

    def follow(self, legend: Legend | None) -> None:
        if legend:
            self.legend, self.robot_type = legend, legend.robot_type

    def column_name(self, key: str) -> str:
        """Return the LeRobot name of one of the format's keys."""
        if self.legend and key in self.legend.features:
            return self.legend.features[key]
        parts = key.strip("/").split("/")
        if len(parts) > 1 and parts[0] in ("steps", "data"):
            parts = parts[1:]
        if parts[0] in ("obs", "observations"):
            parts[0] = "observation"
        return ".".join(parts)

    def camera_name(self, key: str) -> str:
        if self.legend and key in self.legend.features:
            return self.legend.features[key]
        name = self.column_name(key).removeprefix("observation.").removeprefix("images.")
        return f"observation.images.{'camera_' * name.isdigit()}{name}"

    def spellings(self, key: str) -> list[str]:
        return [key, self.column_name(key), self.camera_name(key)]

    def groups_above(self, key: str) -> set[str]:
        steps = key.split("/") if self.has_groups else []
        groups = ["/".join(steps[:depth]) for depth in range(1, len(steps))]
        return {*groups, *map(self.column_name, filter(None, groups))}

    def drops(self, key: str, as_camera: bool = False) -> bool:
        if not self.source.drop:
            return False
        if key not in self.source.keep and self.groups_above(key).intersection(self.source.drop):
            return True
        name = self.camera_name(key) if as_camera else self.column_name(key)
        return is_dropped(self.source, key, name)

    def keeps(self, key: str) -> bool:
        keep = set(self.source.keep)
        return bool(keep) and not keep.isdisjoint([*self.spellings(key), *self.groups_above(key)])

    def fills(self, key: str) -> bool:
        """Tell whether the reader itself applies what `fill` says of this key."""
        return False

    def wants(self, key: str) -> bool:
        return key in self.source.named_keys or self.keeps(key)

    def needs(self, key: str) -> bool:
        """Tell whether a setting names the key for a purpose that `drop` does not overrule."""
        source = self.source
        return key == source.task_key or (key in source.named_keys and key not in source.keep)

    def vector_keys(self, state_keys: Sequence[str], action_keys: Sequence[str]) -> list[str]:
        """Return the keys of the state and the action, given those that are usual."""
        state = state_keys if self.source.state is None else self.source.state
        return [*state, *(self.source.action or action_keys)]

    def unused_settings(self) -> Iterator[Finding]:
        """A setting that changes nothing must not look as if it had."""
        source = self.source
        for setting, formats in _ONLY_FOR.items():
            # Every other reader does keep the last step.
            is_met = getattr(source, setting) in (Source.model_fields[setting].default, "keep")
            if setting not in self.own_settings and not is_met:
                problem = f"`{setting}` has no effect on {self.format}: it is for {formats}."
                removal = fix("Unless other recordings need it, remove it", SetOption(setting))
                yield Finding("setting-unused", problem, fixes=(removal,))
        for key in sorted(set(source.keep) & set(source.drop)):
            problem = f"Both `keep` and `drop` name {key}, which is dropped."
            yield Finding("setting-unused", problem, "Remove it from one of them.")
        if source.task is not None and source.task_key:
            problem = "`task` replaces the text that `task_key` names."
            yield Finding("setting-unused", problem, "Remove one of the two.")


def is_dropped(source: Source, *spellings: str) -> bool:
    """`keep` makes exceptions from the patterns of `drop`, but not from its names."""
    if not source.drop or any(name in source.drop for name in spellings):
        return bool(source.drop)
    return not any(name in source.keep for name in spellings) and any(
        fnmatch.fnmatchcase(name, pattern) for pattern in source.drop for name in spellings
    )
