"""Keep a local copy of a source that lies in a bucket. The readers see only that copy."""

import contextlib
import glob
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from robomill.core.address import Address
from robomill.core.digest import digest_of
from robomill.core.errors import StoreError
from robomill.core.parallel import in_threads
from robomill.core.settings import Source
from robomill.sources.files import list_files
from robomill.sources.locate import SourceFiles, expand, locate
from robomill.sources.unread import unread_findings
from robomill.store.buckets.bucket import TRANSFERS, Bucket, Stored
from robomill.store.buckets.listing import Listed, list_source
from robomill.store.records import load, save, save_if_changed
from robomill.store.workspace import Workspace, waiting_lock

_Chunks = Callable[[str, Stored, int], Iterable[bytes | memoryview]]


@dataclass(frozen=True)
class Whole:
    """The record of a complete copy. It is valid until one of the files is touched."""

    address: str
    listed: str  # The fingerprint of the bucket's listing.
    files: str  # That of the copy's.
    beside: list[tuple[str, str]]


class LocalCopy:
    def __init__(self, workspace: Workspace, name: str, source: Source) -> None:
        self._name, self._source, self._label = name, source, f"Fetching {name}"
        self._address = Address.parse(str(source.path))
        self._home = workspace.copies / name
        self._files, self._parts = self._home / "files", self._home / "parts"
        self._root = self._files / self._address.bucket
        self._pattern = os.path.join(glob.escape(str(self._root)), self._address.key).rstrip("/")
        self._record = self._home / "whole.json"
        # A line for each file as it is finished, so that a kill loses none of them.
        self._journal = self._home / "fetched.jsonl"

    @property
    def matches(self) -> list[Path]:
        return sorted(expand(self._pattern))

    def address_of(self, path: Path) -> str | None:
        """None for a path outside the copy."""
        if not path.is_relative_to(self._root):
            return None
        key = glob.escape("/".join(path.relative_to(self._root).parts))
        return str(replace(self._address, key=key))

    def whole(self) -> Whole | None:
        found = load(self._record, Whole)
        if found is None or found.address != str(self._address):
            return None
        return found if found.files == list_files(self._root).fingerprint else None

    def locate(self, refresh: bool) -> SourceFiles:
        """The copy stays as it was last fetched, until `refresh` asks the bucket again."""
        whole = None if refresh else self.whole()
        if whole is None:
            self._home.mkdir(parents=True, exist_ok=True)
            with waiting_lock(self._home / "lock"):
                whole = (None if refresh else self.whole()) or self._update()
        return self._located(whole.beside)

    def _located(self, beside: list[tuple[str, str]]) -> SourceFiles:
        files = locate(self._name, self._source, self._pattern)
        return replace(files, findings=(*files.findings, *unread_findings(beside)))

    def _update(self) -> Whole:
        bucket = Bucket(self._address)
        listed = list_source(self._name, self._address, bucket)
        before = self.whole()
        if before and before.listed == listed.fingerprint:
            return before
        self._record.unlink(missing_ok=True)
        self._remove_all_but(listed)
        self._fetch_all(bucket, listed)
        shutil.rmtree(self._parts)
        return self._seal(listed)

    def _fetch_all(self, bucket: Bucket, listed: Listed) -> None:
        def fetch(key: str) -> None:
            self._fetch(bucket.chunks, key, listed.objects[key])

        self._parts.mkdir(parents=True, exist_ok=True)
        # The largest first, so that none of them is left to run alone at the end.
        lacking = sorted(self._lacking(listed), key=lambda key: -listed.objects[key].size)
        in_threads(fetch, lacking, self._label, TRANSFERS)
        for key in self._lacking(listed):
            raise StoreError(
                f"The copy of {bucket.name_of(key)} was overwritten. If another key differs from "
                "it only in case, which this disk does not tell apart, rename one."
            )

    def _seal(self, listed: Listed) -> Whole:
        files = list_files(self._root).fingerprint
        whole = Whole(str(self._address), listed.fingerprint, files, listed.beside)
        save(self._record, whole)
        return whole

    def _remove_all_but(self, listed: Listed) -> None:
        wanted = {str(self._root / key) for key in listed.objects}
        for folder, folders, names in os.walk(self._files, topdown=False):
            for path in (os.path.join(folder, name) for name in (*names, *folders)):
                if os.path.islink(path) or (os.path.isfile(path) and path not in wanted):
                    os.unlink(path)
            if not os.listdir(folder):
                os.rmdir(folder)

    def _lacking(self, listed: Listed) -> list[str]:
        """Also cuts the journal down to the lines that still hold."""
        noted = set(self._journal.read_bytes().splitlines(True) if self._journal.exists() else ())
        lines = {}
        for key, stored in listed.objects.items():
            with contextlib.suppress(FileNotFoundError):
                if (line := self._line(key, stored, self._root / key)) in noted:
                    lines[key] = line
        save_if_changed(self._journal, b"".join(lines.values()))
        return [key for key in listed.objects if key not in lines]

    def _line(self, key: str, stored: Stored, file: Path) -> bytes:
        status = file.stat()
        return f"{json.dumps([key, *stored, status.st_size, status.st_mtime_ns])}\n".encode()

    def _fetch(self, chunks: _Chunks, key: str, stored: Stored) -> None:
        place = str(replace(self._address, key=key))
        # Named after the content, so that a download resumes only within the same object.
        part = self._parts / digest_of(place, stored)
        with part.open("ab") as file:
            if file.tell() < stored.size:
                file.writelines(chunks(key, stored, file.tell()))
            file.flush()
            os.fsync(file.fileno())
        if (size := part.stat().st_size) != stored.size:
            part.unlink()
            raise StoreError(
                f"{place} is listed with {stored.size:,} bytes, but {size:,} arrived. Run again."
            )
        line, target = self._line(key, stored, part), self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        part.replace(target)
        with self._journal.open("ab") as journal:
            journal.write(line)


@contextlib.contextmanager
def temporary_copy(address: Address) -> Iterator[LocalCopy]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = LocalCopy(Workspace(Path(scratch)), "source", Source(path=str(address)))
        copy.locate(refresh=True)
        yield copy
