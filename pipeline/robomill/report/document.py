"""The report as plain records: what report.json holds."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from robomill import __version__
from robomill.catalog.curation import Curation, curation_of
from robomill.catalog.episode import CatalogEpisode, place_of
from robomill.catalog.source import IngestedSource
from robomill.catalog.table import Catalog
from robomill.catalog.verdict import Unchecked, Verdict
from robomill.core.findings import Finding, errors_in
from robomill.core.runs import grouped
from robomill.report.curation import advice_on
from robomill.report.entries import Entry, ReportedFinding, Wording
from robomill.report.figures import SourceReport, Totals, source_report, totals_of
from robomill.report.occasion import Repairs
from robomill.report.spelling import with_flags


@dataclass(frozen=True)
class Quarantined:
    source: str | None
    recording: str | None
    episode: int | None  # None for a recording that could not be opened.
    codes: list[str]
    reason: str


@dataclass(frozen=True)
class LeftOut:
    """Episodes of one recording that share a reason.

    With no `episodes`, it is a recording that gave none, or a part of one that no episode has.
    """

    source: str
    recording: str
    reason: str  # A status of the catalog, or `unrecovered`.
    episodes: list[int]
    frames: int  # As far as they could be read.
    codes: list[str]  # Of the errors found in them.
    whole_recording: bool = False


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
    seen: Totals = field(default_factory=Totals)  # Also what was then left out.
    left_out: list[LeftOut] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # The findings again, by cause.
    curation: Curation | None = None  # Both only if it passed.
    advice: str = ""


def report_of(verdict: Verdict, repairs: Repairs | None = None) -> Report:
    catalog, wording = verdict.catalog, Wording.of(verdict)
    staying = (episode for episode in catalog.episodes if episode.place not in catalog.left_out)
    kept = grouped(staying, lambda episode: episode.source)
    seen = totals_of([episode for episode in catalog.episodes if _is_counted(episode, catalog)])
    left_out = list(_left_out(verdict))
    if repairs and repairs.refused:
        (source,) = verdict.sources
        recording = next(iter(source.recordings), source.name)
        left_out += [LeftOut(source.name, recording, "unrecovered", sorted(repairs.refused), 0, [])]
        seen = replace(seen, episodes=seen.episodes + len(repairs.refused))
    quarantined = [
        Quarantined(*place[:3], _codes(own), own[0].problem)
        for place, own in grouped(verdict.quarantined, place_of).items()
    ]
    curation = curation_of(catalog) if verdict.passed else None
    return Report(
        1,
        verdict.passed,
        __version__,
        list(map(wording, wording.findings)),
        [replace(item, reason=with_flags(item.reason)) for item in verdict.not_checked],
        quarantined,
        {own.name: source_report(own, kept.get(own.name, [])) for own in verdict.sources},
        {name: totals_of(selection.episodes) for name, selection in verdict.selections.items()},
        seen,
        left_out,
        wording.entries(),
        curation,
        advice_on(curation, verdict) if curation else "",
    )


def _is_counted(episode: CatalogEpisode, catalog: Catalog) -> bool:
    """A take counts by its segments."""
    found = catalog.left_out.get(episode.place)
    return found is None or found.status != "segmented"


def _codes(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.code for finding in findings))


def _left_out(verdict: Verdict) -> Iterator[LeftOut]:
    catalog = verdict.catalog
    errors = grouped(errors_in(catalog.all_findings), place_of)
    for source, considered in zip(catalog.sources, verdict.sources, strict=True):
        groups: dict[tuple[str, str], list[CatalogEpisode]] = {}
        for episode in source.episodes:
            if (found := catalog.left_out.get(episode.place)) and _is_counted(episode, catalog):
                groups.setdefault((episode.recording, found.status), []).append(episode)
        for (recording, status), own in groups.items():
            codes = _codes(error for episode in own for error in errors.get(episode.place, ()))
            numbers = sorted({episode.number for episode in own})
            yield LeftOut(source.name, recording, status, numbers, totals_of(own).frames, codes)
        yield from _uncounted(source, considered.findings, "quarantined")
        set_aside = itertools.filterfalse(catalog.counts, source.findings)
        yield from _uncounted(source, set_aside, "excluded")


def _uncounted(
    source: IngestedSource, findings: Iterable[Finding], reason: str
) -> Iterator[LeftOut]:
    """Damage that lies in no episode which was read, and so hides how many it cost."""
    seen = {episode.place for episode in source.episodes}
    opened = {place[1] for place in seen}
    codes: dict[str, dict[str, None]] = {}
    for finding in errors_in(findings):
        if finding.kind.cause == "data" and place_of(finding) not in seen:
            codes.setdefault(finding.recording or source.name, {})[finding.code] = None
    for name, own in codes.items():
        yield LeftOut(source.name, name, reason, [], 0, list(own), name not in opened)
