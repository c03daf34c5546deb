"""Files in which each episode has datasets of its own, told apart by how their names end."""

import os
import re
from collections.abc import Collection

from robomill.core.episode import Episode
from robomill.core.fixes import Fix, SetOption, fix
from robomill.sources.files import natural_order
from robomill.sources.hdf5 import datasets as hdf5
from robomill.sources.parts import Parts, first_present, lacking

_SEPARATORS = "_-./ "


def parting_by_name(keys: Collection[str]) -> tuple[Fix, ...]:
    """Only ever offered, since `actions_0` and `actions_1` may as well be two arms."""
    own = [key for key in keys if "action" in key.lower()] or list(keys)
    common = os.path.commonprefix(own)  # noqa: RUF071  They are names, and no paths.
    start = re.match(rf".*[{re.escape(_SEPARATORS)}]", common)
    if len(own) < 2 or not start:
        return ()
    words = "If the ends of these names tell episodes apart, part them"
    return (fix(words, SetOption("episode_key", f"{start[0]}*")),)


class EpisodesByName(hdf5.Hdf5Recording):
    """With `actions_*`, the datasets `actions_7` and `states_7` are `actions` and `states`."""

    format = "HDF5"
    own_settings = ("last_step", "episode_key")

    def survey(self) -> None:
        pattern = self.source.episode_key or ""
        start = pattern.removesuffix("*")
        endings = {key[len(start) :] for key in self.datasets if key.startswith(start)} - {""}
        if not endings:
            raise lacking("episode_key", pattern, self.datasets)
        self._endings = sorted(endings, key=natural_order)
        self._episodes: dict[str, dict[str, str]] = {ending: {} for ending in endings}
        self._others = []
        for key in self.datasets:
            # The longest counts, since states_10 also ends in 0.
            ending = next((key[at:] for at in range(1, len(key)) if key[at:] in endings), None)
            if ending:
                self._episodes[ending][key.removesuffix(ending).rstrip(_SEPARATORS)] = key
            else:
                self._others.append(key)
        self.numbers, self.numbers_are_places = range(len(endings)), True

    def read(self, position: int) -> Episode:
        ending = self._endings[position]
        datasets = {name: self.datasets[key] for name, key in self._episodes[ending].items()}
        usual = first_present((["action"], ["actions"]), datasets) or ["action"]
        actions, states = self.source.action or usual, self.source.state or ()
        parts = Parts(self, hdf5.frame_count(datasets, actions))
        longer = hdf5.with_last_observation(parts, datasets, states, actions)
        hdf5.add_datasets(parts, datasets, usual, stored_rows=longer)
        parts.metadata["demo"] = ending
        for key in self._others:
            parts.lose(key, "which belongs to no episode")
        hdf5.add_attributes(parts, self.file)
        for name, dataset in datasets.items():
            hdf5.add_attributes(parts, dataset, f"{name}@")
        parts.lose_companions()
        return parts.episode([], usual)
