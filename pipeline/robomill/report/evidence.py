"""What a finding looks like: the video, the values or the images that are at fault."""

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from robomill.catalog.drift import Drifted
from robomill.catalog.episode import CatalogEpisode, place_of
from robomill.catalog.source import IngestedSource
from robomill.catalog.verdict import Verdict
from robomill.core.columns import is_numeric, to_matrix
from robomill.core.episode import ACTION, FRAME_INDEX, STATE, TIMESTAMP, Episode
from robomill.core.findings import Finding, Unreadable, counted, listed
from robomill.core.runs import in_runs
from robomill.core.settings.schema import Ranges
from robomill.ingest.episode import transformed_episode
from robomill.ingest.image_steps import ImageSteps
from robomill.report.entries import Entry, ReportedFinding
from robomill.report.images import ShownCamera, misplaced, shown_cameras, with_grid
from robomill.report.plots import Claim, Plot, data_url, offsets_plot, stretch_plot, timeline_plot
from robomill.sources.faults import reading
from robomill.sources.files import file_of
from robomill.sources.selection import select
from robomill.video.index import read_index

_THUMBNAIL, _SIDE_BY_SIDE = (152, 114), (300, 240)
_MOST_WITH_EVIDENCE = {"error": 24, "warning": 8, "note": 0}
_MOST_EXAMPLES, _MOST_SERIES, _MOST_CAMERAS = 3, 8, 4
_OF_VIDEO_TIMES = ("video-rate", "video-times", "video-times-inexact")


@dataclass
class Evidence:
    finding: ReportedFinding
    plots: list[Plot] = field(default_factory=list)
    images: list[tuple[str, str]] = field(default_factory=list)  # Data URL and caption.


def examples_of(verdict: Verdict, entries: Sequence[Entry]) -> list[list[Evidence]]:
    """For each entry. Every entry gets one example before any gets a second."""
    episodes = {episode.place: episode for episode in verdict.catalog.episodes}
    drifts = {_subject(drifted.finding): drifted for drifted in verdict.drifts}
    left, found = dict(_MOST_WITH_EVIDENCE), [list[Evidence]() for _ in entries]
    for rank in range(_MOST_EXAMPLES):
        for entry, own in zip(entries, found, strict=True):
            severity = entry.first.severity
            has_several = severity == "error" or _subject(entry.first) in drifts
            wanted = _MOST_EXAMPLES if has_several and not entry.summary else 1
            for finding in entry.examples[:wanted][rank : rank + 1]:
                episode = episodes.get((finding.source, finding.recording, finding.episode))
                if drifted := drifts.get(_subject(finding)):
                    own.append(_drift_evidence(verdict, drifted, finding))
                elif episode and left[severity]:
                    left[severity] -= 1
                    own.append(evidence_of(verdict, episode, finding))
                elif not (rank and episode):
                    own.append(Evidence(finding))
    return found


def _subject(finding: Finding | ReportedFinding) -> tuple[str | None, ...]:
    return finding.code, finding.source, finding.file, finding.feature


def _source_of(verdict: Verdict, member: CatalogEpisode) -> IngestedSource:
    return next(source for source in verdict.catalog.sources if source.name == member.source)


def _cameras(verdict: Verdict, member: CatalogEpisode, episode: Episode) -> dict[str, ShownCamera]:
    """A report is passed on, so it has no images where a mask might not have been applied."""
    is_unsettled = any(f.code in ("edit-unmatched", "setting-wrong") for f in verdict.blocking)
    is_unknown = member.record.id is None or member.place in misplaced(_source_of(verdict, member))
    if is_unsettled or is_unknown or verdict.catalog.is_set_aside(member.place):
        return {}
    recipe, edit = member.part.shard.recipe, member.part.shard.edit
    return shown_cameras(episode, ImageSteps.of(recipe, edit), edit.frames if edit else None)


def _drift_evidence(verdict: Verdict, drifted: Drifted, finding: ReportedFinding) -> Evidence:
    evidence, drift = Evidence(finding), drifted.drift
    labels = drift.usual.label, drift.own.label
    if drift.offsets:
        title = "A typical episode's range in {} (upper, blue) and in {} (lower, red)."
        evidence.plots.append(offsets_plot(title.format(*labels), drift.offsets[:_MOST_SERIES]))
    for label, member in zip(labels, drifted.shown, strict=False):
        shard = member.part.shard
        with contextlib.suppress(Unreadable), shard.open() as recording, reading():
            episode = select(recording, recording.read(member.record.position))
            camera = _cameras(verdict, member, episode).get(drift.camera or "")
            if camera and (found := camera.image_near(0, most_skipped=0)):
                image = with_grid(ImageOps.contain(found[1], _SIDE_BY_SIDE))
                caption = f"{label}, episode {member.number}"
                evidence.images.append((data_url(image, "JPEG"), caption))
    return evidence


def evidence_of(verdict: Verdict, member: CatalogEpisode, finding: ReportedFinding) -> Evidence:
    """The episode is damaged, so any part may be missing; the finding already says why."""
    evidence, shard, position = Evidence(finding), member.part.shard, member.record.position
    with contextlib.suppress(Unreadable), reading():
        evidence.plots += _video_plots(_source_of(verdict, member), member, finding)
    with contextlib.suppress(Unreadable), shard.open() as recording, reading():
        settings = recording.source
        episode = select(recording, recording.read(position))
        checked, first_frame = episode, 0
        is_of_values = settings.transforms and finding.feature not in (TIMESTAMP, FRAME_INDEX)
        if is_of_values and (transformed := transformed_episode(recording, position, shard.recipe)):
            checked, first_frame = transformed.episode, transformed.first_row
        ranges = settings.with_range(checked.built_range).action_range
        for own in (finding, *_counterpart(member, finding)):
            evidence.plots += _value_plots(checked, own, ranges, first_frame)
        cameras = _cameras(verdict, member, episode)
        for name, frame in _views(episode, member, finding) if cameras else ():
            if found := cameras[name].image_near(frame, most_skipped=300):
                shown, image = found
                image.thumbnail(_THUMBNAIL)
                caption = f"{name.rsplit('.', 1)[-1]}, frame {shown}"
                evidence.images.append((data_url(image, "JPEG"), caption))
    return evidence


def _counterpart(member: CatalogEpisode, finding: ReportedFinding) -> Iterator[ReportedFinding]:
    """A mismatch shows only with the joint's action and its state side by side."""
    if finding.code == "action-mismatch" and member.record.measured:
        for sent, reached in enumerate(member.record.measured.counterparts):
            sides = {(ACTION, sent), (STATE, reached)}
            if reached >= 0 and (finding.feature, finding.dimension) in sides:
                ((feature, dimension),) = sides - {(finding.feature, finding.dimension)}
                yield replace(finding, feature=feature, dimension=dimension)


def _video_plots(
    source: IngestedSource, member: CatalogEpisode, finding: ReportedFinding
) -> Iterator[Plot]:
    span = next((s for s in member.record.spans.values() if s.file == finding.file), None)
    if span is None or not finding.code.startswith("video-"):
        return
    index = read_index(file_of(member.part.shard.files.path, span.file))
    if finding.code in _OF_VIDEO_TIMES:
        times = index.times[max(span.first_frame, 0) :][: span.frame_count]
        if len(times) > 1:
            title = "Seconds since the frame before."
            yield stretch_plot(title, _steps(times[:, None]), finding.frames)
        return
    others = [
        Claim(episode.number, own.first_frame, own.frame_count)
        for episode in source.episodes
        if episode.recording == member.recording and episode.number != member.number
        for own in episode.record.spans.values()
        if own.file == span.file
    ]
    frames = range(1, index.frame_count + 1)
    whole = bisect.bisect(frames, False, key=lambda count: not index.is_whole(0, count))
    title = (
        f"The video holds {whole:,} frames. Episode {member.number} claims frames "
        f"{span.first_frame:,} to {span.first_frame + span.frame_count - 1:,}."
    )
    claim = Claim(member.number, span.first_frame, span.frame_count)
    yield timeline_plot(title, whole, others, [claim])


def timelines(source: IngestedSource, most: int) -> tuple[list[Plot], int]:
    """Return the drawn video files, those with bad episodes first, and how many there are."""
    faults = {(place_of(f), f.file) for f in source.findings if f.is_error}
    files: dict[tuple[str, str], tuple[list[Claim], list[Claim]]] = {}
    for episode in source.episodes:
        for span in episode.record.spans.values():
            lanes = files.setdefault((episode.recording, span.file), ([], []))
            claim = Claim(episode.number, span.first_frame, span.frame_count)
            lanes[(episode.place, span.file) in faults].append(claim)
    drawn = []
    for name, file in sorted(files, key=lambda place: (not files[place][1], place))[:most]:
        with contextlib.suppress(Unreadable):
            frames = read_index(file_of(source.recordings[name].shard.files.path, file)).frame_count
            sound, faulty = files[name, file]
            label = f"{name}/{file}" if len(source.recordings) > 1 else file
            title = f"{label}: {counted(frames, 'frame')}"
            if faulty:
                title += f". At fault: episode {listed(in_runs(c.episode for c in faulty))}"
            drawn.append(timeline_plot(title, frames, sound, faulty))
    return drawn, len(files)


def _steps(times: NDArray[Any]) -> NDArray[np.float64]:
    steps = np.diff(times.astype(np.float64), axis=0)
    return np.concatenate([steps[:1], steps])


def _value_plots(
    episode: Episode, finding: ReportedFinding, ranges: Ranges, first_frame: int
) -> Iterator[Plot]:
    key = finding.feature or ""
    if key not in episode.rows.column_names or not is_numeric(episode.rows[key].type):
        return
    values, frames = to_matrix(episode.rows[key]), finding.frames
    shaded = f" Frames {frames[0]} to {frames[1] - 1} are shaded." if frames else ""
    if frames and frames[1] - frames[0] == 1:
        shaded = f" Frame {frames[0]} is shaded."
    if key == TIMESTAMP:
        if len(values) > 1:
            yield stretch_plot(f"Seconds since the frame before.{shaded}", _steps(values), frames)
        return
    chosen = _dimensions(values, finding)
    title = f"{key}[{listed(chosen)}]" if values.shape[1] > 1 else key
    values, names, limits = values[:, chosen], episode.names.get(key, ()), []
    if len(chosen) == 1 and chosen[0] < len(names):
        title += f" ({names[chosen[0]]})"
    if finding.code == "action-out-of-range":
        low, high = ranges[chosen[0] % len(ranges)]
        limits = [low] * bool((values < low).any()) + [high] * bool((values > high).any())
    gap = "" if np.isfinite(values).all() else " The line has a gap where there is no number."
    if len(values):
        yield stretch_plot(f"{title}.{shaded}{gap}", values, frames, limits, first_frame)


def _dimensions(values: NDArray[Any], finding: ReportedFinding) -> list[int]:
    """The dimension that the finding names, or else those that move most."""
    if finding.dimension is not None and finding.dimension < values.shape[1]:
        return [finding.dimension]
    spans = np.ptp(np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0), axis=0)
    return sorted(np.argsort(-spans, kind="stable")[:_MOST_SERIES].tolist())


def _views(
    episode: Episode, member: CatalogEpisode, finding: ReportedFinding
) -> Sequence[tuple[str, int]]:
    """Return the cameras and frames to show."""
    first, stop = finding.frames or (0, 1)
    in_file = {name for name, span in member.record.spans.items() if span.file == finding.file}
    at_fault = [name for name in episode.cameras if name == finding.feature or name in in_file]
    if finding.code == "cameras-swapped":
        return [(name, first) for name in episode.cameras][:_MOST_CAMERAS]
    if at_fault and finding.code.startswith("picture-"):  # Before the fault, and at both its ends.
        return [(at_fault[0], at) for at in dict.fromkeys([max(first - 1, 0), first, stop - 1])]
    if not finding.code.startswith("video-"):  # For that, a sound camera would be no evidence.
        at_fault += episode.cameras
    return [(name, first) for name in at_fault[:1]]
