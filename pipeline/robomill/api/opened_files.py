"""Notice that a recording's files were replaced after it was opened."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from robomill.core.episode import Picture
from robomill.core.errors import SourceChanged
from robomill.sources.files import files_of
from robomill.sources.unread import VIDEO, kind_by_name

_State = tuple[int, int] | None


def _state(file: Path) -> _State:
    """Without the change time, which a new hard link moves too."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns


class OpenedFiles:
    """One-file recordings, videos and Parquet files. Chunks and single images are too many."""

    def __init__(self, follows_links: dict[Path, bool]) -> None:
        """Its keys are the recordings."""
        self._states: dict[str, _State] = {}
        self._names: dict[Path, list[str]] = {}
        for recording, follow in follows_links.items():
            states = {
                os.path.normpath(file): _state(file)
                for name, file in files_of(recording, follow)
                if file == recording or file.suffix == ".parquet" or kind_by_name(name) == VIDEO
            }
            self._states |= states
            self._names[recording] = list(states)

    def of(self, recording: Path) -> Sequence[str]:
        return self._names.get(recording, ())

    def require_same(self, files: Iterable[Path | str]) -> None:
        for file in map(os.path.normpath, files):
            if file in self._states and _state(Path(file)) != self._states[file]:
                raise SourceChanged(
                    f"{file} was changed or removed after it was opened. Open the recording again."
                )

    def watched(self, images: Iterator[Picture], files: Sequence[Path | str]) -> Iterator[Picture]:
        """Look once the first image is read, so that no other file can slip in, and at the end."""
        try:
            for frame, image in enumerate(images):
                if not frame:
                    self.require_same(files)
                yield image
        except Exception:
            self.require_same(files)  # The likelier cause of any failure.
            raise
        self.require_same(files)
