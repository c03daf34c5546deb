"""Turn a source's `path` or `hub` into recordings on disk, each with a fingerprint."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.digest import digest_of
from pipeline.errors import SettingsError
from pipeline.findings import Finding, Unreadable
from pipeline.settings import Source
from pipeline.sources.files import Listing, list_files
from pipeline.sources.formats import find_recordings


@dataclass(frozen=True)
class RecordingFiles:
    path: Path
    name: str  # Tells it from the source's other recordings.
    listing: Listing


@dataclass(frozen=True)
class SourceFiles:
    recordings: tuple[RecordingFiles, ...]
    commit: str | None = None
    fault: Finding | None = None
    # About files among or beside the recordings, such as those that were not read.
    findings: tuple[Finding, ...] = ()

    @property
    def fingerprint(self) -> str:
        files = [(found.path, found.listing.fingerprint) for found in self.recordings]
        return digest_of(files, self.commit, self.fault, self.findings)


def plain_path(pattern: str) -> str:
    """Undo glob.escape, for messages."""
    return re.sub(r"\[([*?[])\]", r"\1", pattern)


def locate(name: str, source: Source, commit: str | None = None) -> SourceFiles:
    """`commit` pins a Hub source to one that was read before."""
    if source.path is not None:
        pattern = source.path
    else:
        from pipeline.hub.download import download

        try:
            folder, commit = download(source, commit)
        except Unreadable as error:
            return SourceFiles((), fault=error.finding)
        pattern = glob.escape(str(folder))
    paths = find_recordings(pattern)
    if not paths:
        raise SettingsError(f"sources.{name}.path: nothing is at {plain_path(pattern)}.")
    base = os.path.commonpath(paths) if len(paths) > 1 else paths[0].parent
    found = (
        RecordingFiles(p, os.path.relpath(p, base), list_files(p, source.follow_links))
        for p in paths
    )
    return SourceFiles(tuple(found), commit)
