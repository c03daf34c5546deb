"""Decide whether the sources may be merged, and which episodes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.digest import digest_of
from pipeline.findings import ACTION_BOUNDS, TIMESTAMPS, Finding, errors_in
from pipeline.settings.schema import Ranges, Settings
from pipeline.validation import comparison
from pipeline.validation.layout import Layout, widened
from pipeline.validation.source import SourceEpisode, SourceScan, sound_episodes


@dataclass(frozen=True)
class Selection:
    """The episodes of one embodiment that are merged, in order."""

    episodes: list[SourceEpisode]
    layout: Layout
    action_range: Ranges
    robot_type: str | None
    key: str


@dataclass(frozen=True)
class Unchecked:
    source: str
    check: str
    reason: str


@dataclass
class Verdict:
    scans: list[SourceScan]
    findings: list[Finding] = field(default_factory=list)
    blocking: list[Finding] = field(default_factory=list)
    quarantined: list[Finding] = field(default_factory=list)
    not_checked: list[Unchecked] = field(default_factory=list)
    selections: dict[str, Selection] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not self.blocking

    @property
    def exit_code(self) -> int:
        if any(finding.kind.cause == "settings" for finding in self.blocking):
            return 2
        return 0 if self.passed else 1


def judge(settings: Settings, scans: Sequence[SourceScan]) -> Verdict:
    verdict = Verdict(list(scans))
    chosen = {}
    for embodiment in settings.embodiment_names:
        own = [scan for scan in scans if scan.settings.embodiment == embodiment]
        chosen[embodiment] = own, _choose(settings, embodiment, own, verdict)
    verdict.findings.sort(key=lambda finding: not finding.is_error)
    verdict.not_checked = [item for scan in scans for item in not_checked(scan, settings.deep)]
    if verdict.passed:
        verdict.selections = {name: _selection(settings, *parts) for name, parts in chosen.items()}
    else:
        verdict.quarantined = []
    return verdict


def _choose(
    settings: Settings, embodiment: str, scans: Sequence[SourceScan], verdict: Verdict
) -> list[SourceEpisode]:
    findings = [finding for scan in scans for finding in scan.findings]
    sound = sound_episodes([episode for scan in scans for episode in scan.episodes], findings)
    findings += comparison.layout_faults(sound)
    findings += comparison.range_faults(scans)
    findings += comparison.value_faults(scans)
    sound = sound_episodes(sound, findings)
    damage = [finding for finding in errors_in(findings) if finding.kind.cause == "data"]
    if settings.on_invalid == "quarantine" and damage:
        # A recording that cannot be opened hides how many episodes it has, and counts as one.
        bad = len({(finding.source, finding.recording, finding.episode) for finding in damage})
        if not sound or bad / (bad + len(sound)) > settings.max_bad_share:
            problem = (
                f"{bad} of {bad + len(sound)} episodes of {embodiment} are bad; quarantine needs "
                f"some left, and at most {settings.max_bad_share:.0%} bad."
            )
            remedy = "Mend the data or its settings, or raise `max_bad_share`."
            findings.append(Finding("too-many-bad", problem, remedy, source=scans[0].name))
        else:
            verdict.quarantined += damage
            damage = []
    if not sound and not errors_in(findings):
        problem = f"No episode of {embodiment} is left."
        findings.append(
            Finding("setting-wrong", problem, "Shorten `exclude_episodes`.", source=scans[0].name)
        )
    repeats = list(comparison.duplicate_faults(sound, settings.on_duplicate == "drop"))
    dropped = {(f.source, f.recording, f.episode) for f, is_dropped in repeats if is_dropped}
    verdict.findings += findings + [finding for finding, _ in repeats]
    verdict.blocking += [f for f in errors_in(findings) if damage or f.kind.cause != "data"]
    return [episode for episode in sound if episode.place not in dropped]


def _selection(
    settings: Settings, scans: Sequence[SourceScan], episodes: list[SourceEpisode]
) -> Selection:
    layouts = {id(episode.layout): episode.layout for episode in episodes if episode.layout}
    robots = [head.robot_type for scan in scans for head in scan.heads.values() if head.robot_type]
    members = [(*e.place, e.batch.scan.folder.name) for e in episodes]
    return Selection(
        episodes,
        functools.reduce(widened, layouts.values()),
        scans[0].settings.stored_range,
        robots[0] if robots else None,
        digest_of(members, robots[:1], settings.merge, settings.video),
    )


def not_checked(scan: SourceScan, deep: bool) -> Iterator[Unchecked]:
    name = scan.name
    if unopened := [recording for recording, head in scan.heads.items() if not head.numbers]:
        yield Unchecked(name, "all", f"{len(unopened)} of its recordings gave no episode to check.")
    if scan.located.fault:
        yield Unchecked(name, "all", "The source could not be fetched.")
    if unread := sum(not episode.scanned.length for episode in scan.episodes):
        yield Unchecked(name, "all", f"{unread} of its episodes could not be read.")
    if not scan.has_timestamps:
        why = "`retime` is set" if scan.settings.retime else "The format stores no timestamps"
        yield Unchecked(name, TIMESTAMPS, f"{why}; times are derived from frame numbers.")
    if scan.episodes and scan.moments_of("action") is None:
        yield Unchecked(name, ACTION_BOUNDS, "No action was found.")
    if not deep and any(e.scanned.spans or (e.layout and e.layout.cameras) for e in scan.episodes):
        reason = "Pictures were not decoded. `--deep` finds undecodable, black and frozen ones."
        yield Unchecked(name, "pictures", reason)
