"""Decide whether the catalog's kept episodes may be used, and in which split each lies."""

import contextlib
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from robomill.catalog import comparison
from robomill.catalog.action_types import action_type_faults
from robomill.catalog.drift import TOO_SMALL, Drifted, RecordingComparison
from robomill.catalog.episode import CatalogEpisode, Place, place_of
from robomill.catalog.overlaps import Overlaps
from robomill.catalog.selection import Selection, selection_of
from robomill.catalog.source import IngestedSource
from robomill.catalog.splits import Member, rules_of_sources, split_episodes
from robomill.catalog.table import Catalog
from robomill.catalog.takes import takes_of
from robomill.core.errors import SettingsError
from robomill.core.findings import ACTION_BOUNDS, TIMESTAMPS, Finding, errors_in, graded
from robomill.core.fixes import WidenOption, fix
from robomill.core.settings.schema import Rule, Settings
from robomill.core.sides import Split


@dataclass(frozen=True)
class Unchecked:
    source: str
    check: str
    reason: str


@dataclass
class Verdict:
    settings: Settings
    catalog: Catalog
    overlaps: Overlaps
    sources: list[IngestedSource]  # Without what is set aside.
    has_paths: bool = False  # The call takes paths and options, and no settings file.
    findings: list[Finding] = field(default_factory=list)  # Those that count.
    blocking: list[Finding] = field(default_factory=list)
    quarantined: list[Finding] = field(default_factory=list)
    not_checked: list[Unchecked] = field(default_factory=list)
    drifts: list[Drifted] = field(default_factory=list)  # What those findings rest on.
    selections: dict[str, Selection] = field(default_factory=dict)  # Empty if the gate is closed.

    @property
    def passed(self) -> bool:
        return not self.blocking

    @property
    def exit_code(self) -> int:
        if any(finding.kind.cause == "settings" for finding in self.blocking):
            return 2
        return 0 if self.passed else 1

    @cached_property
    def _rules(self) -> dict[str, dict[str, Rule]]:
        rules = {name: self.settings.rules_of(name) for name in self.selections}
        for name, selection in self.selections.items():
            if not rules[name] and self.settings.hold_out_source_splits:
                splits = (split for e in selection.episodes for split in e.record.splits)
                rules[name] = rules_of_sources(splits)
        return rules

    @cached_property
    def takes(self) -> dict[str, str]:
        """The take of each id. Where nothing validates, none has to be found."""
        if not any(self._rules.values()):
            return {own.id: own.origin or own.id for own in self.catalog.known if own.id}
        return takes_of(self.catalog, self.overlaps, self.settings.link_overlaps)

    @cached_property
    def splits(self) -> dict[str, Split]:
        """By embodiment. Raises SettingsError if the rules cannot hold."""
        members = {n: list(map(self._member, own.episodes)) for n, own in self.selections.items()}
        by_sources = [name for name in members if not self.settings.rules_of(name)]
        return split_episodes(members, self._rules, self.settings.seed, by_sources)

    @cached_property
    def splits_if_any(self) -> dict[str, Split]:
        """Empty if the rules cannot hold. The step `splits` then fails with the cause."""
        with contextlib.suppress(SettingsError):
            return self.splits
        return {}

    def _member(self, episode: CatalogEpisode) -> Member:
        record, take = episode.record, self.takes[str(episode.record.id)]
        return Member(take, episode.source, episode.number, record.splits, record.tasks)

    @cached_property
    def table(self) -> pa.Table:
        sides: dict[Place, str] = {}
        for name, split in self.splits_if_any.items():
            episodes = self.selections[name].episodes
            sides |= {episodes[n].place: s.name for s, own in split.sides.items() for n in own}
        return self.catalog.table(sides)


def judge(
    settings: Settings, catalog: Catalog, overlaps: Overlaps, decided: Collection[str]
) -> Verdict:
    """`decided` is what the output remembers of the edits."""
    sources = list(map(catalog.considered, catalog.sources))
    verdict = Verdict(settings, catalog, overlaps, sources)
    for name in settings.embodiment_names:
        own = [source for source in sources if source.settings.embodiment == name]
        names = settings.sources_of(name)
        findings = [f for source in names for f in catalog.unknown_names[source].values()]
        ruled = [f for f in catalog.findings if f.source in names and catalog.counts(f)]
        findings += [finding for finding in ruled if finding.recording is None]
        findings += [finding for source in own for finding in _blaming_settings(source)]
        findings += [finding for finding in ruled if finding.recording is not None]
        compared = [*comparison.range_faults(own), *comparison.value_faults(own)]
        compared += action_type_faults(catalog.kept(name))
        recordings = RecordingComparison(own, catalog.kept(name))
        verdict.drifts += (drifts := list(recordings.drifts([*ruled, *compared])))
        compared += [drifted.finding for drifted in drifts]
        verdict.not_checked += [Unchecked(source, *TOO_SMALL) for source in recordings.too_small]
        _settle(verdict, name, findings + graded(compared, settings.severity))
        if verdict.blocking:
            hidden = errors_in(comparison.hidden_mismatches(own, catalog.kept(name)))
            hidden = [finding for finding in hidden if finding not in ruled]
            verdict.findings += hidden
            verdict.blocking += hidden
    verdict.findings.sort(key=lambda finding: not finding.is_error)
    verdict.not_checked[:0] = [i for s in sources for i in not_checked(catalog, s, settings.deep)]
    if verdict.passed:
        decided = catalog.decided_after(decided)
        names = settings.embodiment_names
        verdict.selections = {name: selection_of(catalog, name, decided) for name in names}
    else:
        verdict.quarantined = []
    return verdict


def _blaming_settings(source: IngestedSource) -> list[Finding]:
    """A damaged episode hides that all lack a step's camera. Quarantine would take the rest."""
    changes_images = any(step.image_step for step in source.settings.transforms)
    if not changes_images or any(episode.layout for episode in source.episodes):
        return source.findings
    findings = (
        replace(own, code="setting-wrong", episode=None) if own.is_named else own
        for own in source.findings
    )
    return list(dict.fromkeys(findings))


def _settle(verdict: Verdict, embodiment: str, findings: list[Finding]) -> None:
    """Decide which errors quarantine takes care of, and which close the gate."""
    settings, kept = verdict.settings, len(verdict.catalog.kept(embodiment))
    source = settings.sources_of(embodiment)[0]
    damage = [finding for finding in errors_in(findings) if finding.kind.cause == "data"]
    if settings.on_invalid == "quarantine" and damage:
        # A recording that cannot be opened hides how many episodes it has, and counts as one.
        bad = len(set(map(place_of, damage)))
        if not kept or bad / (bad + kept) > settings.max_bad_share:
            problem = (
                f"{bad} of {bad + kept} episodes of {embodiment} are bad; quarantine needs "
                f"some left, and at most {settings.max_bad_share:.0%} bad."
            )
            share = math.ceil(100 * bad / (bad + kept)) / 100
            go_on = fix("Go on with the rest", WidenOption("max_bad_share", share, "project"))
            advice, fixes = "Fix the data or its settings.", (go_on,) * bool(kept)
            findings.append(Finding("too-many-bad", problem, advice, source=source, fixes=fixes))
        else:
            verdict.quarantined += damage
            damage = []
    if not kept and not errors_in(findings):
        problem = f"No episode of {embodiment} is left."
        remedy = "Leave fewer out, in `exclude_episodes`, `filter`, `curate` or the edits file."
        findings.append(Finding("setting-wrong", problem, remedy, source=source))
    verdict.findings += findings
    verdict.blocking += [f for f in errors_in(findings) if damage or f.kind.cause != "data"]


def not_checked(catalog: Catalog, source: IngestedSource, deep: bool) -> Iterator[Unchecked]:
    name = source.name
    recordings = [
        r for n, r in source.recordings.items() if not catalog.is_set_aside((name, n, None))
    ]
    if unopened := sum(not recording.info.numbers for recording in recordings):
        yield Unchecked(name, "all", f"{unopened} of its recordings gave no episode to check.")
    if source.files.fault:
        yield Unchecked(name, "all", "The source could not be fetched.")
    if unread := sum(not episode.record.length for episode in source.episodes):
        yield Unchecked(name, "all", f"{unread} of its episodes could not be read.")
    if not source.has_timestamps:
        why = "`retime` is set" if source.settings.retime else "The format stores no timestamps"
        yield Unchecked(name, TIMESTAMPS, f"{why}; times are derived from frame numbers.")
    if source.episodes and source.moments_of("action") is None:
        why = "came through `transforms`" if source.settings.transforms else "was found"
        yield Unchecked(name, ACTION_BOUNDS, f"No action {why}.")
    if not deep and any(e.record.spans or (e.layout and e.layout.cameras) for e in source.episodes):
        reason = (
            "Not every image may have been looked at. `deep` finds all that are undecodable, "
            "black or frozen, and video that is late or from another camera."
        )
        yield Unchecked(name, "pictures", reason)
    yield from (Unchecked(name, codes, reason) for codes, reason in source.unmeasured)
