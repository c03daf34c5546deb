"""One source, gathered from the sealed shards of its recordings."""

import contextlib
import difflib
import fnmatch
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from robomill.catalog.episode import CatalogEpisode, Place, place_of, read_arrays
from robomill.catalog.peers import Outcomes, compare_with_peers
from robomill.checks.measures.assess import assess
from robomill.checks.measures.signals import Signals
from robomill.core.digest import digest_of
from robomill.core.episode import ACTION
from robomill.core.errors import RobomillError
from robomill.core.findings import Finding, Grade, counted, graded, listed
from robomill.core.settings.schema import Ranges, Source
from robomill.core.settings.transforms import Transforms
from robomill.ingest.records import PartRecord, RecordingInfo, Seal
from robomill.ingest.shard import INFO_FILE, Part, Shard, load_episodes
from robomill.sources.lineage import Lineage, read_lineage
from robomill.sources.locate import SourceFiles
from robomill.stats.moments import Moments
from robomill.store.records import Record, load

_SAID_ONCE_FOR_ALL = ("task-blank", "timestamp-offset", "key-missing")


@dataclass
class IngestedRecording:
    shard: Shard
    info: RecordingInfo
    stored_range: Ranges
    # Of its states and actions, after `transforms`.
    moments: dict[str, Moments] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """The digest of its content."""
        return self.shard.home.name

    @cached_property
    def lineage(self) -> Lineage:
        return read_lineage(self.shard.files.path)


@dataclass
class IngestedSource:
    name: str
    settings: Source
    files: SourceFiles
    recordings: dict[str, IngestedRecording] = field(default_factory=dict)
    episodes: list[CatalogEpisode] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Those that came from inspecting a recording as a whole, and that no edit fixes.
    recording_findings: set[Finding] = field(default_factory=set)
    edited: list[Shard] = field(default_factory=list)
    # For each name in the settings that fits nothing here, the finding that says so.
    unknown_names: dict[str, Finding] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unmeasured: list[tuple[str, str]] = field(default_factory=list)  # Codes, and the reason.
    corrections: dict[Place, Transforms] = field(default_factory=dict)  # By `curate`.
    outcomes: Outcomes = field(default_factory=Outcomes)  # Of comparing its episodes.
    has_timestamps: bool = True
    fps: float | None = None

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(r.info.format for r in self.recordings.values()))

    @property
    def fingerprint(self) -> str:
        return digest_of({name: r.fingerprint for name, r in self.recordings.items()})

    @property
    def stored_range(self) -> Ranges:
        ranges = (recording.stored_range for recording in self.recordings.values())
        return next(ranges, self.settings.stored_range)

    def moments_of(self, key: str) -> Moments | None:
        total = None
        for recording in self.recordings.values():
            own = recording.moments.get(key)
            if own and (total is None or total.min.shape == own.min.shape):
                total = own.plus(total)
        return total


def gather_source(
    name: str, settings: Source, files: SourceFiles, shards: Sequence[Shard]
) -> IngestedSource:
    source = IngestedSource(name, settings, files)
    general = [*filter(None, [files.fault]), *files.findings]
    source.findings = [replace(finding, source=name) for finding in general]
    keys: set[str] = set()
    for ordinal, shard in enumerate(shards):
        keys |= _gather(source, shard, ordinal)
    source.unknown_names = dict(_unknown_keys(source, keys))
    return source


def as_edited(
    recorded: IngestedSource, shards: Mapping[Place, Shard], grades: Mapping[str, Grade]
) -> IngestedSource:
    """Return the source with the episodes of these sealed shards in place, and all measured."""
    source = replace(recorded, episodes=list(recorded.episodes), edited=list(shards.values()))
    findings = [
        finding
        for finding in source.findings
        if place_of(finding) not in shards or finding in source.recording_findings
    ]
    for at, episode in enumerate(source.episodes if shards else ()):
        if shard := shards.get(episode.place):
            part = Part(shard, episode.record.position, episode.record.position + 1)
            (edited,), own, _ = read_part(source, part, episode.number)
            if episode.segment:  # Its shard knows only the take.
                edited.record.id, edited.record.take = episode.record.id, episode.record.take
                own = [f if f.episode is None else replace(f, segment=edited.segment) for f in own]
            source.episodes[at] = edited
            findings += own
    source.findings = graded(dict.fromkeys([*findings, *_measure(source)]), grades)
    source.findings += graded(_compare(source), grades)
    if shards:
        source.notes = [f"The edits file changes {counted(len(shards), 'episode')}."]
    return source


def _measure(source: IngestedSource) -> Iterator[Finding]:
    """Episodes that are left out later count too, so that leaving one out changes no figures."""
    places = [at for at, episode in enumerate(source.episodes) if episode.record.measured]
    members = [source.episodes[at] for at in places]
    stored = zip(
        (episode.record for episode in members), read_arrays(members, "signals"), strict=True
    )
    signals = [(r.tasks[0], Signals(r.measured, own)) for r, own in stored if r.measured]
    ids = [episode.record.id for episode in members]
    assessment = assess(
        signals, ids, lambda own: read_arrays((members[at] for at in own), "moments")
    )
    for at, measures in zip(places, assessment.measures, strict=True):
        source.episodes[at] = replace(source.episodes[at], measures=measures)
    source.unmeasured = assessment.not_checked
    for member, finding in assessment.findings:
        finding = replace(finding, source=source.name)
        yield finding if member is None else members[member].placed(finding)


def _compare(source: IngestedSource) -> list[Finding]:
    faulty = {place_of(finding) for finding in source.findings if finding.is_harmful}
    found = compare_with_peers(source.episodes, faulty, source.outcomes)
    source.outcomes = found.outcomes
    for at, episode in enumerate(source.episodes if found.disagreements else ()):
        measures = replace(episode.measures, disagreement=found.disagreements.get(episode.place))
        source.episodes[at] = replace(episode, measures=measures)
    source.unmeasured = [*source.unmeasured, *found.not_checked]
    return found.findings


def _sealed(path: Path, kind: type[Record]) -> Record:
    record = load(path, kind)
    if record is None:
        raise RobomillError(f"{path} was removed or damaged during the run. Run again.")
    return record


def _gather(source: IngestedSource, shard: Shard, ordinal: int) -> set[str]:
    info = _sealed(shard.folder / INFO_FILE, RecordingInfo)
    recording = IngestedRecording(shard, info, source.settings.stored_range)
    source.recordings[shard.files.name] = recording
    findings = _named(source, recording, info.findings, ordinal)
    source.recording_findings.update(findings)
    keys, built_range = set(), None
    for start, stop in _sealed(shard.seal_file, Seal).parts:
        episodes, own, saved = read_part(source, Part(shard, start, stop), ordinal)
        source.episodes += episodes
        findings += own
        source.has_timestamps &= saved.has_timestamps
        source.fps = source.fps or saved.fps
        built_range = built_range or saved.built_range
        keys.update(saved.keys)
        _add_spreads(recording.moments, saved)
    actions = recording.moments.get(ACTION)
    # Actions that also fit the default range can be merged with any that are checked against it.
    if actions and max(-actions.min.min(), actions.max.max()) > 1 + 1e-6:
        recording.stored_range = source.settings.with_range(built_range).stored_range
    source.findings += dict.fromkeys(findings)
    return keys


def read_part(
    source: IngestedSource, part: Part, ordinal: int
) -> tuple[list[CatalogEpisode], list[Finding], PartRecord]:
    """`ordinal` is the number of an episode that is a file and has no number of its own."""
    name = part.shard.files.name
    recording = source.recordings[name]
    saved = _sealed(part.shard.folder / part.record_name, PartRecord)
    episodes = []
    for record in load_episodes(part):
        number = recording.info.numbers[record.position] if recording.info.numbered else ordinal
        layout = None if record.layout is None else saved.layouts[record.layout]
        episodes.append(
            CatalogEpisode(source.name, name, number, record, part, layout, saved.notes)
        )
    return episodes, _named(source, recording, saved.findings, ordinal), saved


def _named(
    source: IngestedSource, recording: IngestedRecording, findings: Sequence[Finding], ordinal: int
) -> list[Finding]:
    """A shard's findings do not know what its recording is called."""
    name, is_numbered = recording.shard.files.name, recording.info.numbered
    return [
        replace(
            finding,
            source=source.name,
            recording=name,
            file=finding.file or Path(name).name,
            episode=finding.episode if is_numbered or finding.episode is None else ordinal,
        )
        for finding in findings
    ]


def _add_spreads(moments: dict[str, Moments], part: PartRecord) -> None:
    """Only the width that the recording began with counts; others are faults of their own."""
    for key, by_width in part.spreads.items():
        usual = max(by_width, key=lambda width: by_width[width].count)
        with contextlib.suppress(KeyError):
            spread = by_width[len(moments[key].min) if key in moments else usual]
            moments[key] = spread.moments.plus(moments.get(key))


def _unknown_keys(source: IngestedSource, keys: set[str]) -> Iterator[tuple[str, Finding]]:
    for setting in ("rename", "drop", "keep"):
        for name in getattr(source.settings, setting) if keys else ():
            if name not in keys and not (setting == "drop" and fnmatch.filter(keys, name)):
                near = difflib.get_close_matches(name, keys, 1)
                present = f"It has {listed(sorted(keys), 40)}."
                remedy = f"Did you mean {near[0]}?" if near else present
                problem = f"`{setting}` names {name}, which the source lacks."
                yield problem, Finding("setting-wrong", problem, remedy, source=source.name)


def condensed(source: IngestedSource) -> list[Finding]:
    """Say once what holds for every episode. A key that all lack is a setting's fault."""
    counts = Counter((finding.code, finding.problem) for finding in source.findings)
    told: dict[object, Finding] = {}
    for finding in source.findings:
        kind = (finding.code, finding.problem)
        everywhere = finding.code in _SAID_ONCE_FOR_ALL and counts[kind] == len(source.episodes)
        is_about_settings = finding.kind.cause == "settings" or finding.code == "setting-unused"
        if everywhere and finding.is_named:
            told.setdefault(kind, replace(finding, code="setting-wrong", episode=None))
        elif (everywhere and not finding.is_error) or is_about_settings:
            told.setdefault(kind, replace(finding, episode=None, segment=None))
        else:
            told[finding] = finding
    return sorted(told.values(), key=lambda finding: not finding.is_error)
