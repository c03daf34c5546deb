"""Findings as users read them: each with its remedy, and those of one cause as one entry."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from robomill.catalog.episode import recording_label
from robomill.catalog.table import Catalog
from robomill.catalog.verdict import Verdict
from robomill.core.episode import ACTION
from robomill.core.findings import Finding, Severity, listed
from robomill.core.fixes import Change, Fix, Option
from robomill.core.runs import grouped
from robomill.core.settings.changes import EXCLUDE, joined
from robomill.core.settings.schema import Settings
from robomill.report.offers import Offers
from robomill.report.spelling import Speller, with_flags

_MOST_EXAMPLES = 20
_JOINED = ("widen", "correction")


@dataclass(frozen=True)
class ReportedFinding:
    """What is wrong, where, and what to do. docs/checks.md lists the codes."""

    code: str
    severity: Severity
    check: str
    problem: str
    remedy: str  # The advice, and the fixes in words.
    episode: int | None
    file: str | None
    feature: str | None
    frames: tuple[int, int] | None
    source: str | None
    recording: str | None
    blocks: bool = False  # An error that quarantine takes care of does not.
    fixes: tuple[Fix, ...] = ()  # Each is enough alone.
    dimension: int | None = None
    dimension_name: str | None = None


@dataclass(frozen=True)
class Entry:
    """The findings of one cause, with fixes that cover them all."""

    examples: list[ReportedFinding]  # The first few.
    count: int
    sources: list[str]
    episodes: dict[str, list[int]]  # By recording. One that is concerned as a whole has none.
    advice: str
    fixes: tuple[Fix, ...]
    remedy: str
    summary: str = ""

    @property
    def first(self) -> ReportedFinding:
        return self.examples[0]

    @property
    def episode_count(self) -> int:
        return sum(map(len, self.episodes.values()))


def _reported(finding: Finding, **changed: object) -> ReportedFinding:
    said: dict[str, Any] = vars(finding) | finding.kind._asdict() | changed
    return ReportedFinding(**{k: said[k] for k in ReportedFinding.__annotations__ if k in said})


def _sets(change: Change, key: str) -> bool:
    return isinstance(change, Option) and change.key == key


def _advice(finding: Finding, fixes: Sequence[Fix]) -> str:
    needs_none = finding.remedy or fixes or finding.kind.severity == "note"
    return finding.remedy if needs_none else "Correct the data or its settings."


def entry_of(findings: Sequence[Finding]) -> Entry:
    """With advice only: what fixes would do depends on the sources."""
    places: dict[str, dict[int, None]] = {}
    for finding in (finding for finding in findings if finding.recording):
        own = places.setdefault(recording_label(finding.source or "", finding.recording or ""), {})
        own |= {} if finding.episode is None else {finding.episode: None}
    episodes = {label: sorted(numbers) for label, numbers in places.items()}
    sources = list(dict.fromkeys(finding.source for finding in findings if finding.source))
    examples, advice = list(map(_reported, findings[:_MOST_EXAMPLES])), findings[0].remedy
    return Entry(examples, len(findings), sources, episodes, advice, (), advice)


class Wording:
    """Turns the findings of one call into what its user reads."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        findings: Sequence[Finding],
        has_paths: bool,
        blocking: Collection[Finding] = (),
    ) -> None:
        self._settings, self._catalog, self._blocking = settings, catalog, set(blocking)
        self._offers = Offers(settings, catalog, findings, has_paths)
        self.speller = Speller(settings, has_paths)
        self.findings = sorted(findings, key=self._rank)

    @classmethod
    def of(cls, verdict: Verdict) -> "Wording":
        arguments = verdict.settings, verdict.catalog, verdict.findings, verdict.has_paths
        return cls(*arguments, verdict.blocking)

    def __call__(self, finding: Finding) -> ReportedFinding:
        fixes = self._offers.of(finding)
        return _reported(
            finding,
            problem=with_flags(finding.problem),
            remedy=self.speller.remedy(_advice(finding, fixes), fixes, finding.source),
            fixes=fixes,
            blocks=finding in self._blocking,
        )

    def entries(self, findings: Iterable[Finding] | None = None) -> list[Entry]:
        """Of all findings, or of these."""
        causes = grouped(self.findings if findings is None else findings, self._cause)
        return list(map(self._entry, causes.values()))

    def _rank(self, finding: Finding) -> tuple[bool, ...]:
        """What blocks comes first, and of that what no quarantine would cure."""
        # Bad episodes explain `too-many-bad`, but a mismatch or wrong setting may explain both.
        causes = finding.kind.cause == "data", finding.code == "too-many-bad"
        severities = not finding.is_error, finding.kind.severity == "note"
        return finding not in self._blocking, *severities, *causes

    def _cause(self, finding: Finding) -> object:
        """Limits, corrections and exclusions differ between episodes, and are joined into one."""
        fixes = [
            (own.words, [c for c in own.changes if c.kind not in _JOINED and not _sets(c, EXCLUDE)])
            for own in finding.fixes
        ]
        source = self._settings.sources.get(finding.source or "")
        place = source and source.embodiment, finding.episode is None
        # One step cures the lags of state and cameras, and must not be pasted twice.
        is_step = any(_sets(c, "transforms") for _, changes in fixes for c in changes)
        is_step |= finding.code.endswith("-lag")
        return self._rank(finding), place, is_step or finding.code, finding.remedy, repr(fixes)

    def _entry(self, findings: Sequence[Finding]) -> Entry:
        entry = entry_of(findings)
        fixes = joined((own for f in findings for own in self._offers.of(f)), self.speller.present)
        advice = _advice(findings[0], fixes)
        only = entry.sources[0] if len(entry.sources) == 1 else None
        return replace(
            entry,
            examples=list(map(self, findings[:_MOST_EXAMPLES])),
            advice=with_flags(advice),
            fixes=fixes,
            remedy=self.speller.remedy(advice, fixes, only, is_brief=True),
            summary=self._span_of_actions(entry),
        )

    def _span_of_actions(self, entry: Entry) -> str:
        """Where most episodes leave the range, the range is likelier to be wrong than they are."""
        if entry.first.code != "action-out-of-range":
            return ""
        sources = [source for source in self._catalog.sources if source.name in entry.sources]
        spans = list(filter(None, (source.moments_of(ACTION) for source in sources)))
        if not spans or 2 * entry.episode_count <= sum(len(own.episodes) for own in sources):
            return ""
        low, high = min(own.min.min() for own in spans), max(own.max.max() for own in spans)
        return f"The actions of {listed(entry.sources, 4)} span {low:.6g} to {high:.6g}."
