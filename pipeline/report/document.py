"""The report as plain records: what report.json holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pipeline import __version__
from pipeline.catalog.episode import Place, place_of
from pipeline.catalog.verdict import Unchecked, Verdict
from pipeline.findings import Finding, Severity
from pipeline.report.figures import SourceFigures, source_figures


@dataclass(frozen=True)
class ReportedFinding:
    """What is wrong, where, and what to do. docs/checks.md lists the codes."""

    code: str
    severity: Severity
    check: str
    problem: str
    remedy: str
    episode: int | None
    file: str | None
    feature: str | None
    frames: tuple[int, int] | None
    source: str | None
    recording: str | None


@dataclass(frozen=True)
class Quarantined:
    source: str | None
    recording: str | None
    episode: int | None  # None for a recording that could not be opened.
    codes: list[str]
    reason: str


@dataclass(frozen=True)
class SourceReport(SourceFigures):
    embodiment: str
    hub: str | None
    commit: str | None
    fingerprint: str
    notes: list[str]
    transforms: list[dict[str, Any]]


@dataclass(frozen=True)
class Totals:
    episodes: int
    frames: int


@dataclass(frozen=True)
class Report:
    """The verdict on some recordings."""

    format: int
    passed: bool
    robomill: str
    findings: list[ReportedFinding]
    not_checked: list[Unchecked]
    quarantined: list[Quarantined]
    sources: dict[str, SourceReport]
    embodiments: dict[str, Totals]  # What is kept. Empty unless it passed.


def reported(finding: Finding) -> ReportedFinding:
    said = {name: value for name, value in vars(finding).items() if name != "is_raised"}
    return ReportedFinding(severity=finding.kind.severity, check=finding.kind.check, **said)


def quarantined_episodes(findings: Iterable[Finding]) -> list[Quarantined]:
    reasons: dict[Place, list[Finding]] = {}
    for finding in findings:
        reasons.setdefault(place_of(finding), []).append(finding)
    return [
        Quarantined(*place, list(dict.fromkeys(f.code for f in own)), own[0].problem)
        for place, own in reasons.items()
    ]


def report_of(verdict: Verdict) -> Report:
    sources = {
        source.name: SourceReport(
            **vars(source_figures(source)),
            embodiment=source.settings.embodiment,
            hub=source.settings.hub,
            commit=source.files.commit,
            fingerprint=source.fingerprint,
            notes=source.notes,
            transforms=[step.as_written() for step in source.settings.transforms],
        )
        for source in verdict.sources
    }
    totals = {
        name: Totals(len(kept.episodes), sum(episode.record.length for episode in kept.episodes))
        for name, kept in verdict.selections.items()
    }
    return Report(
        1,
        verdict.passed,
        __version__,
        list(map(reported, verdict.findings)),
        verdict.not_checked,
        quarantined_episodes(verdict.quarantined),
        sources,
        totals,
    )
