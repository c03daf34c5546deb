"""One run's view of the settings, the sources and the output folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.digest import code_version, digest_of
from pipeline.errors import GateClosed
from pipeline.settings import Settings
from pipeline.sources.formats import glob_matches
from pipeline.sources.locate import SourceFiles, locate
from pipeline.store.folder import current_stamp
from pipeline.store.records import load, save
from pipeline.store.workspace import Workspace, refuse_overlap
from pipeline.validation.batches import RecordingScan
from pipeline.validation.cache import forget_read_errors, plan_scans
from pipeline.validation.source import SourceScan, scan_source


@dataclass(frozen=True)
class SavedVerdict:
    inputs: str
    passed: bool
    report_key: str
    merge_keys: dict[str, str]
    cache_folders: list[str]


class Project:
    def __init__(
        self,
        settings: Settings,
        report: Path | None = None,
        for_merging: bool = True,
        shared_flags: bool = False,
    ) -> None:
        """With `shared_flags`, a `rename` or `drop` need only fit one of the sources."""
        self.shared_flags = shared_flags
        self.settings = settings
        self.workspace = Workspace(settings.output)
        self.report = report or self.workspace.report
        self.verdict_file = self.workspace.state / "verdict.json"
        self._for_merging = for_merging
        self._scans: dict[str, SourceScan] = {}

    def require_apart(self, output: Path) -> None:
        """Also refuses an output that a source's glob would match once it exists."""
        for source in self.settings.sources.values():
            if source.path is not None:
                refuse_overlap(output, glob_matches(source.path, output))

    def locate(self, name: str, refresh: bool = False) -> SourceFiles:
        """A Hub source stays at the commit last read, until `refresh` asks the Hub again."""
        source = self.settings.sources[name]
        if source.hub is None:
            return locate(name, source)
        pin = self.workspace.state / "commits" / f"{digest_of(source.hub, source.revision)}.json"
        located = None if refresh else load(pin, SourceFiles)
        if located is None or (not located.fault and located.commit):
            located = locate(name, source, located.commit if located else None)
            save(pin, SourceFiles((), located.commit, located.fault))
        return located

    def planned_scans(self, name: str, located: SourceFiles) -> list[RecordingScan]:
        return plan_scans(self.settings, name, located, self.workspace.cache, self._for_merging)

    def scan(self, name: str, refresh: bool = False) -> SourceScan:
        located = self.locate(name, refresh)
        known = self._scans.get(name)
        if refresh or known is None or known.located != located:
            scans = self.planned_scans(name, located)
            if refresh:
                forget_read_errors(scans)
            known = scan_source(name, self.settings.sources[name], located, scans)
            if not known.was_cached and self.locate(name) != located:
                raise GateClosed(
                    f"The source {name} changed while it was read. Run again once it is complete."
                )
            self._scans[name] = known
        return known

    def forget_verdict(self) -> None:
        self._scans.clear()
        self.verdict_file.unlink(missing_ok=True)

    def inputs(self, located: Mapping[str, SourceFiles]) -> str:
        return digest_of(self.settings, [at.fingerprint for at in located.values()], code_version())

    def require_verdict(self) -> SavedVerdict:
        """The gate. Dagster's blocking checks hold only within one run; this holds always."""
        saved = load(self.verdict_file, SavedVerdict)
        if saved is None:
            raise GateClosed(
                "The sources have not been checked. Materialize validation_report first."
            )
        if saved.inputs != self.inputs({name: self.locate(name) for name in self.settings.sources}):
            raise GateClosed(
                "The sources, the settings or robomill changed after the last check. "
                "Materialize validation_report again."
            )
        if not saved.passed:
            raise GateClosed(f"The sources failed their checks. See {self.report / 'index.html'}.")
        return saved

    def require_merged(self, embodiment: str) -> str:
        """Return the key of the merged dataset, which is stamped only once it passed its checks."""
        key = self.require_verdict().merge_keys[embodiment]
        if current_stamp(self.workspace.merged(embodiment), key) is None:
            raise GateClosed(
                f"merged/{embodiment} is missing, out of date or was edited. Materialize it first."
            )
        return key
