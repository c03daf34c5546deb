"""Tell the kinds of episode folder apart."""

from pathlib import Path

from pipeline.settings import Source
from pipeline.sources.episode import Recording
from pipeline.sources.folder_marks import is_unitree
from pipeline.sources.folders.home_made import HomeMadeEpisode
from pipeline.sources.folders.unitree import UnitreeEpisode


def open_recording(path: Path, source: Source) -> Recording:
    return UnitreeEpisode(path, source) if is_unitree(path) else HomeMadeEpisode(path, source)
