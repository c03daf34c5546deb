"""Scan one source, reusing whatever the cache already holds."""

import contextlib
import difflib
import fnmatch
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.findings import REPAIR, Finding, listed
from pipeline.parallel import in_processes
from pipeline.settings.schema import Source
from pipeline.sources.locate import SourceFiles
from pipeline.stats.moments import Moments
from pipeline.validation.batches import Batch, BatchResult, Head, RecordingScan, Scanned
from pipeline.validation.cache import pending_batches, run_unit, saved
from pipeline.validation.layout import Layout

_SAID_ONCE_FOR_ALL = ("task-blank", "timestamp-offset", "key-missing")


@dataclass(frozen=True, slots=True)
class SourceEpisode:
    source: str
    recording: str
    number: int
    scanned: Scanned
    batch: Batch
    layout: Layout | None
    batch_notes: Sequence[str]

    @property
    def place(self) -> tuple[str, str, int]:
        return self.source, self.recording, self.number


@dataclass
class SourceScan:
    name: str
    settings: Source
    located: SourceFiles
    heads: dict[str, Head] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    episodes: list[SourceEpisode] = field(default_factory=list)
    excluded: list[SourceEpisode] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unknown_keys: list[Finding] = field(default_factory=list)  # Also among the findings.
    notes: list[str] = field(default_factory=list)
    has_timestamps: bool = True
    fps: float | None = None
    # Of states and actions as recorded, by recording and feature.
    moments: dict[str, dict[str, Moments]] = field(default_factory=dict)
    was_cached: bool = False

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(head.format for head in self.heads.values()))

    def moments_of(self, key: str) -> Moments | None:
        total = None
        for features in self.moments.values():
            if key in features and (total is None or total.min.shape == features[key].min.shape):
                total = features[key].plus(total)
        return total


def sound_episodes(
    episodes: Sequence[SourceEpisode], findings: Sequence[Finding]
) -> list[SourceEpisode]:
    faulty = {(f.source, f.recording, f.episode) for f in findings if f.is_error}
    return [episode for episode in episodes if episode.layout and episode.place not in faulty]


def scan_source(
    name: str, source: Source, located: SourceFiles, scans: Sequence[RecordingScan]
) -> SourceScan:
    pending = pending_batches(scans, name)
    in_processes(run_unit, pending, f"Checking {name}")
    result = SourceScan(name, source, located, was_cached=not pending)
    keys: set[str] = set()
    for ordinal, scan in enumerate(scans):
        keys |= _gather(result, scan, ordinal)
    general = [located.fault] if located.fault else []
    general += located.findings
    general += _exclude(result)
    result.unknown_keys = [replace(finding, source=name) for finding in _unknown_keys(source, keys)]
    general = [replace(finding, source=name) for finding in general] + result.unknown_keys
    result.findings = general + _condensed(result)
    # What would have been done to a bad episode is beside the point, unless all are bad.
    described = sound_episodes(result.episodes, result.findings) or result.episodes
    notes = (episode.batch_notes[at] for episode in described for at in episode.scanned.notes)
    result.notes = list(dict.fromkeys([*notes, *result.notes]))
    return result


def _gather(result: SourceScan, scan: RecordingScan, ordinal: int) -> set[str]:
    recording, path = scan.found.name, scan.found.path
    head = result.heads[recording] = saved(scan.head_file, Head)
    result.folders.append(scan.folder)
    findings, keys = list(head.findings), set()
    moments = result.moments.setdefault(recording, {})
    for batch in scan.batches(head):
        part = saved(batch.result_file, BatchResult)
        for scanned in part.episodes:
            number = head.numbers[scanned.position] if head.numbered else ordinal
            layout = None if scanned.layout is None else part.layouts[scanned.layout]
            result.episodes.append(
                SourceEpisode(result.name, recording, number, scanned, batch, layout, part.notes)
            )
        findings += part.findings
        result.has_timestamps &= part.has_timestamps
        result.fps = result.fps or part.fps
        keys.update(part.keys)
        for key, by_width in part.spreads.items():
            width = (
                len(moments[key].min)
                if key in moments
                else max(by_width, key=lambda w: by_width[w].count)
            )
            with contextlib.suppress(KeyError):
                moments[key] = by_width[width].moments.plus(moments.get(key))
    findings += [saved(late, Finding) for late in sorted(scan.folder.glob("late-*.json"))]
    repair = REPAIR.replace("PATH", shlex.quote(str(path)))
    result.findings += [
        replace(
            finding,
            source=result.name,
            recording=recording,
            file=finding.file or path.name,
            episode=finding.episode if head.numbered or finding.episode is None else ordinal,
            remedy=finding.remedy.replace(REPAIR, repair),
        )
        for finding in dict.fromkeys(findings)
    ]
    return keys


def _exclude(result: SourceScan) -> Iterator[Finding]:
    given = result.settings.exclude_episodes
    if not given:
        return
    by_recording = given.items() if isinstance(given, dict) else [(None, given)]
    holders: dict[int, dict[str, None]] = {}
    places = [episode.place[1:] for episode in result.episodes]
    places += [(f.recording or "", f.episode) for f in result.findings if f.episode is not None]
    for recording, number in places:
        holders.setdefault(number, {})[recording] = None
    gone = set()
    for wanted, numbers in by_recording:
        for number in numbers:
            named = [name for name in holders.get(number, ()) if wanted in (None, name)]
            if len(named) == 1:
                gone.add((named[0], number))
            elif named:
                problem = f"`exclude_episodes`: {listed(named)} each have an episode {number}."
                remedy = f"Say which, as in `exclude_episodes: {{{named[0]}: [{number}]}}`."
                yield Finding("setting-wrong", problem, remedy)
            elif holders:
                problem = f"`exclude_episodes`: {wanted or 'the source'} has no episode {number}."
                remedy = f"There are {min(holders)} to {max(holders)}, in {listed(result.heads)}."
                yield Finding("setting-wrong", problem, remedy)
    result.excluded = [episode for episode in result.episodes if episode.place[1:] in gone]
    result.episodes = [episode for episode in result.episodes if episode.place[1:] not in gone]
    result.findings = [f for f in result.findings if (f.recording, f.episode) not in gone]
    result.notes += [
        f"Left out episode {number} of {recording}, as `exclude_episodes` says."
        for recording, number in sorted(gone)
    ]


def _unknown_keys(source: Source, keys: set[str]) -> Iterator[Finding]:
    for setting, names in (("rename", source.rename), ("drop", source.drop), ("keep", source.keep)):
        for name in names if keys else ():
            if name not in keys and not (setting == "drop" and fnmatch.filter(keys, name)):
                near = difflib.get_close_matches(name, keys, 1)
                remedy = (
                    f"Did you mean {near[0]}?" if near else f"It has {listed(sorted(keys), 40)}."
                )
                yield Finding(
                    "setting-wrong", f"`{setting}` names {name}, which the source lacks.", remedy
                )


def _condensed(result: SourceScan) -> list[Finding]:
    """Say once what holds for every episode. A key that all lack is a setting's fault."""
    counts = Counter((finding.code, finding.problem) for finding in result.findings)
    condensed: dict[object, Finding] = {}
    for finding in result.findings:
        kind = (finding.code, finding.problem)
        everywhere = finding.code in _SAID_ONCE_FOR_ALL and counts[kind] == len(result.episodes)
        if everywhere and finding.code == "key-missing" and finding.problem.startswith("`"):
            condensed.setdefault(kind, replace(finding, code="setting-wrong", episode=None))
        elif (everywhere and not finding.is_error) or finding.kind.cause == "settings":
            condensed.setdefault(kind, replace(finding, episode=None))
        else:
            condensed[finding] = finding
    return sorted(condensed.values(), key=lambda finding: not finding.is_error)
