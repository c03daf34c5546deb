"""The rules that leave episodes out, in the order in which they have their say."""

from collections.abc import Iterable

import pyarrow as pa

from robomill.catalog import comparison
from robomill.catalog.curation import leave_out_harmful
from robomill.catalog.duplicates import duplicate_faults, with_distinct_hashes
from robomill.catalog.edits import PlacedEdits
from robomill.catalog.episode import place_of
from robomill.catalog.exclusions import exclude
from robomill.catalog.overlaps import Overlaps, overlap_faults
from robomill.catalog.query import matching_rows
from robomill.catalog.table import DROPPED, SEGMENTED, Catalog
from robomill.core.findings import Finding, errors_in, graded
from robomill.core.settings import Settings


def apply_decisions(catalog: Catalog, edits: PlacedEdits, settings: Settings) -> None:
    """What the user said of single episodes. It needs no other source."""
    # A segment may be absent with its take. One that is there counts only for its own source.
    absent = edits.segment_ids.difference(own.id for own in catalog.known if own.take)
    for source in catalog.sources:
        exclude(catalog, source, [*settings.gone_episodes, *absent], settings.sources)
    for own in catalog.known if edits.segmented else ():
        if own.take and (excluded := catalog.left_out.get(own.take.recorded.place)):
            catalog.leave_out([own.recorded.place], *excluded)
    catalog.leave_out(edits.segmented, *SEGMENTED)
    dropped = (place for place, edit in edits.by_place.items() if edit.drop)
    catalog.leave_out(dropped, *DROPPED)
    catalog.marks = edits.marks
    catalog.findings = graded([*catalog.findings, *edits.findings], settings.severity)


def apply_rules(
    catalog: Catalog, edits: PlacedEdits, settings: Settings, overlaps: Overlaps
) -> None:
    """What follows from the filter, the checks, and comparing the episodes with each other."""
    if settings.filter is not None:
        _filter(catalog, settings, settings.filter, overlaps)
    _quarantine(catalog, catalog.all_findings)
    unchecked = (episode.place for episode in catalog.episodes if not episode.layout)
    catalog.leave_out(unchecked, "quarantined", "an error of its recording kept it from its checks")
    if settings.curate:
        leave_out_harmful(catalog, edits.kept)
    for embodiment in settings.embodiment_names:
        _compare(catalog, settings, embodiment, overlaps)


def _filter(catalog: Catalog, settings: Settings, condition: str, overlaps: Overlaps) -> None:
    damaged = {place_of(finding) for finding in errors_in(catalog.all_findings)}
    related: list[Finding] = []
    # The filter may ask for a code that only a comparison gives, such as that of a copy.
    for embodiment in settings.embodiment_names if "codes" in condition.lower() else ():
        sound = [e for e in catalog.kept(embodiment) if e.layout and e.place not in damaged]
        related += comparison.layout_faults(sound)
        related += [finding for finding, _ in duplicate_faults(with_distinct_hashes(sound), False)]
        related += overlap_faults(overlaps, sound, settings.link_overlaps)
    related = graded(related, settings.severity)
    table = catalog.table({}, related).drop_columns(["side", "reason"])
    statuses = ["quarantined" if e.place in damaged else "kept" for e in catalog.episodes]
    table = table.set_column(
        table.column_names.index("status"), "status", pa.array(statuses, pa.string())
    )
    true = set(matching_rows(table, condition, "filter"))
    false = set(matching_rows(table, f"NOT (\n{condition}\n)", "filter"))
    # A damaged episode lacks values, and must not slip past the gate for that.
    failing = {
        episode.place
        for row, episode in enumerate(catalog.episodes)
        if row in false or (row not in true and episode.place not in damaged)
    }
    catalog.findings += [finding for finding in related if place_of(finding) in failing]
    catalog.leave_out(failing, "filtered", "`filter` does not hold for it")


def _quarantine(catalog: Catalog, findings: Iterable[Finding]) -> None:
    for finding in errors_in(findings):
        if finding.episode is not None:
            catalog.leave_out([place_of(finding)], "quarantined", finding.problem)


def _compare(catalog: Catalog, settings: Settings, embodiment: str, overlaps: Overlaps) -> None:
    def note(findings: Iterable[Finding]) -> None:
        findings = graded(findings, settings.severity)
        catalog.findings += findings
        _quarantine(catalog, findings)

    note(comparison.layout_faults(catalog.kept(embodiment)))
    kept = with_distinct_hashes(catalog.kept(embodiment))
    changed = {episode.place: episode for episode in kept}
    catalog.episodes = [changed.get(episode.place, episode) for episode in catalog.episodes]
    repeats = list(duplicate_faults(kept, settings.on_duplicate == "drop"))
    for finding in (finding for finding, is_dropped in repeats if is_dropped):
        catalog.leave_out([place_of(finding)], "duplicate", finding.problem)
        # What is dropped anyway is no error.
        catalog.findings += [finding] * (settings.severity.get(finding.code) != "ignore")
    related = overlap_faults(overlaps, catalog.kept(embodiment), settings.link_overlaps)
    note([*(finding for finding, is_dropped in repeats if not is_dropped), *related])
