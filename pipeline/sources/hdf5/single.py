"""One episode per file: ALOHA's, or any other whose keys the settings name."""

import re
from pathlib import Path

import h5py
import numpy as np

from pipeline.settings import Source
from pipeline.sources.asked import refuse_idle_settings
from pipeline.sources.episode import Episode, Recording
from pipeline.sources.hdf5.datasets import (
    add_attributes,
    add_datasets,
    add_inner_attributes,
    datasets_of,
    frame_count,
    holds_image_files,
    members_under,
)
from pipeline.sources.parts import Parts, as_yaml

_STATE, _ACTION, _CAMERAS = "observations/qpos", "action", "observations/images/"


class SingleEpisode(Recording):
    def __init__(self, path: Path, source: Source, file: h5py.File) -> None:
        super().__init__(path, source)
        refuse_idle_settings(source)
        self._file = file
        self.format = "ALOHA HDF5" if _STATE in file else "HDF5"
        number = re.fullmatch(r"episode_?(\d{1,9})", path.stem)
        self.numbered = number is not None
        self.numbers = [int(number[1]) if number else 0]
        self.metadata = {"sim": bool(file.attrs["sim"])} if "sim" in file.attrs else {}

    def close(self) -> None:
        self._file.close()

    def read(self, position: int) -> Episode:
        source = self.source
        found = members_under(self._file, source.follow_links)
        datasets = datasets_of(found)
        parts = Parts(self, frame_count(datasets, source.action or [_ACTION]))
        swapped = self._swapped_cameras(datasets, parts)
        if datasets.pop("compress_len", None) is not None:
            parts.leave_out("compress_len", "which only describes the stored JPEGs")
        essential = [_STATE, _ACTION, *(source.state or ()), *(source.action or ())]
        add_datasets(parts, datasets, essential, swapped=swapped)
        add_attributes(parts, self._file)
        add_inner_attributes(parts, found)
        if "base_action" in parts.columns and not source.action:
            both = as_yaml("action", _ACTION, "base_action")
            parts.notes.append(f"base_action is a column of its own; {both} joins it.")
        return parts.episode(state_keys=[_STATE] * (_STATE in datasets), action_keys=[_ACTION])

    def _swapped_cameras(self, datasets: dict[str, h5py.Dataset], parts: Parts) -> list[str]:
        """ALOHA's recorder hands RGB to OpenCV, whose encoder takes it for BGR."""
        cameras = [key for key in datasets if key.startswith(_CAMERAS) and _STATE in datasets]
        says_compress = np.array_equal(self._file.attrs.get("compress", False), True)
        if says_compress or "compress_len" in datasets:
            return cameras
        if not self.source.channel_order and any(holds_image_files(datasets[k]) for k in cameras):
            parts.notes.append(
                "The pictures are taken as RGB, since the file lacks ALOHA's `compress` marks; "
                "`channel_order: bgr` swaps red and blue."
            )
        return []
