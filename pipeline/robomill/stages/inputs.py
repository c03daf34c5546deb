"""What a run reads: the settings, the edits, the user's code, and the files of the sources.

It imports little, so that a run with nothing to do can say so at once.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from robomill import __version__
from robomill.core.address import is_address
from robomill.core.digest import STAGE_VERSIONS, digest_of
from robomill.core.errors import SourceChanged
from robomill.core.findings import Finding
from robomill.core.settings import Settings, Source
from robomill.core.settings.edits import Edit, load_edits, parse_edits
from robomill.core.user_code import UserFunction
from robomill.core.user_files import FileLog
from robomill.sources.locate import RecordingFiles, SourceFiles, glob_matches, locate
from robomill.store.buckets.fetch import LocalCopy
from robomill.store.digests import Digests, digest_alone
from robomill.store.manifest import Manifest
from robomill.store.records import load, save
from robomill.store.workspace import Workspace, refuse_overlap

EDITS_FILE = "edits.yaml"

_MEANT_AS_EDITS = re.compile(r"(?i)edits?\.ya?ml(\.txt|\.ya?ml)?")


@dataclass
class Inputs:
    """Edits and code stay as they were when first asked for. A change is for the next run."""

    settings: Settings
    settings_file: Path | None = None  # None for a call that takes paths and flags.
    usual_edits: Path | None = None  # Applied if it exists, unless the settings name a file.
    manifest: Manifest | None = None  # Of a version that is to be built again.
    _seen: dict[str, SourceFiles] | None = None

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.settings.output)

    @property
    def report(self) -> Path:
        return self.workspace.report if self.settings_file else self.workspace.root

    @cached_property
    def digests(self) -> Digests:
        return Digests(self.workspace.state / "digests.json")

    @cached_property
    def file_log(self) -> FileLog:
        return FileLog.of(self.workspace.root)

    @cached_property
    def code(self) -> dict[str, UserFunction]:
        """The user's own functions, by their references."""
        log = self.file_log
        code = {name: UserFunction.named(name, log) for name in self.settings.references}
        log.require_as(self.manifest.user_files if self.manifest else {})
        for function in code.values():
            if self.manifest and function.code_key not in self.manifest.user_code:
                raise SourceChanged(f"{function.path} is not what this version was built with.")
        return code

    @property
    def code_keys(self) -> list[str]:
        return [function.code_key for function in self.code.values()]

    @property
    def user_files(self) -> dict[str, str]:
        return self.file_log.contents() if self.code else {}

    @property
    def edits_file(self) -> Path | None:
        return self.settings.edits or self.usual_edits

    @cached_property
    def edits(self) -> dict[str, Edit]:
        if self.manifest:
            return parse_edits(self.manifest.edits, "The manifest's edits")
        return load_edits(self.edits_file) if self.edits_file else {}

    @property
    def edit_effects(self) -> dict[str, dict[str, Any]]:
        return {id_: edit.effect for id_, edit in sorted(self.edits.items()) if edit.effect}

    @cached_property
    def edits_fault(self) -> Finding | None:
        """A file that is not found must not pass for one with no edits."""
        path, source = self.edits_file, next(iter(self.settings.sources))
        if self.manifest or path is None or path.exists():
            return None
        if self.settings.edits:
            problem = f"The edits file {path.name} does not exist in {path.parent}."
            remedy = "Correct its name, or create it empty if there are no edits yet."
        elif others := [p.name for p in path.parent.glob("*") if _MEANT_AS_EDITS.fullmatch(p.name)]:
            problem = f"There is {min(others)}, but the edits are read from {path.name}."
            remedy = "Rename it, or move it away if it holds no edits."
        else:
            return None
        return Finding("setting-wrong", problem, remedy, source=source)

    def key(self, sources: Iterable[SourceFiles]) -> str:
        """Digest all that a run depends on. Files count by sizes and times, so none is opened."""
        given = (self.settings, self.code_keys, self.edit_effects, self.edits_fault)
        followed = self.manifest and self.manifest.followed
        marks = [files.fingerprint for files in sources]
        # A range that is stated overrules one that the data brings, even if it is the default.
        stated = [source.states_its_range for source in self.settings.sources.values()]
        versions = (STAGE_VERSIONS, __version__)
        return digest_of(given, stated, self.file_log.salt, followed, marks, versions)

    def require_apart(self, output: Path) -> None:
        """Also refuses an output that a source's glob would match once it exists."""
        for source in self.settings.sources.values():
            if source.path is not None:
                refuse_overlap(output, glob_matches(source.path, output))

    @contextlib.contextmanager
    def looking_once(self) -> Iterator[None]:
        """Within the block, each source's files are listed anew, and only once."""
        outer, self._seen = self._seen, {}
        try:
            yield
        finally:
            self._seen = outer

    def locate(self, name: str, refresh: bool = False) -> SourceFiles:
        """A source on the Hub or in a bucket stays as last read, until `refresh` asks again."""
        seen = {} if self._seen is None else self._seen
        if refresh or name not in seen:
            files = self._locate(name, self.settings.sources[name], refresh)
            seen[name] = self._as_listed(name, files, self.manifest) if self.manifest else files
        return seen[name]

    def _locate(self, name: str, source: Source, refresh: bool) -> SourceFiles:
        if is_address(source.path):
            return LocalCopy(self.workspace, name, source).locate(refresh)
        if source.hub is None:
            return locate(name, source)
        from robomill.store.hub import locate_on_hub  # The client is slow to import.

        if self.manifest:
            return locate_on_hub(name, source, self.manifest.sources[name].commit)
        files = None if refresh else load(self.pin_file(name), SourceFiles)
        if files is None or (not files.fault and files.commit):
            files = locate_on_hub(name, source, files.commit if files else None)
            save(self.pin_file(name), SourceFiles((), files.commit, files.fault))
        return files

    def pin_file(self, name: str) -> Path:
        source = self.settings.sources[name]
        return self.workspace.state / "commits" / f"{digest_of(source.hub, source.revision)}.json"

    def _as_listed(self, name: str, files: SourceFiles, manifest: Manifest) -> SourceFiles:
        source = self.settings.sources[name]
        present = {r.name: r for r in files.recordings}
        present |= {r.listing.fingerprint: r for r in files.recordings}
        listed = []
        for recording, digest in () if files.fault else manifest.sources[name].recordings.items():
            found = present.get(digest) or present.get(recording)
            if not found or (digest not in present and not self._has(found, digest, source)):
                raise SourceChanged(
                    f"The source {name} is not what this version was built from: its recording "
                    f"{recording} {'has changed' if found else 'is missing'}."
                )
            listed.append(found)
        return replace(files, recordings=tuple(listed))

    def _has(self, found: RecordingFiles, digest: str, source: Source) -> bool:
        if digest == self.digests.of(found.path, found.listing.fingerprint, source.follow_links):
            return True
        # Release 0.2 did not count the later parts of a log as the first one's companions.
        return not source.join_parts and digest == digest_alone(found.path)
