"""Segments: the stretches of a take that the edits make episodes of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import xxhash

from robomill.catalog.episode import place_of
from robomill.catalog.identity import Identity, short_name
from robomill.catalog.source import IngestedSource
from robomill.core.runs import grouped
from robomill.core.settings.edits import Edit
from robomill.sources.lineage import SAME_FRAMES, FrameMap


def segment_id(take: str, frames: Sequence[int]) -> str:
    """It follows from the edits file alone, so neither other keys nor other segments change it."""
    return xxhash.xxh3_64_hexdigest(f"{short_name(take)}/{frames[0]}-{frames[1]}".encode())


def segment_ids(edits: Mapping[str, Edit]) -> set[str]:
    return {segment_id(name, s.frames) for name, e in edits.items() for s in e.segments or ()}


def segment_of(
    take: Identity, name: str, given: Sequence[int], map_: FrameMap, frames: Sequence[int]
) -> Identity:
    """It is `given` under `name`, which makes it these `frames` of the take.

    It also answers to the id that it would have under the take's other names.
    """
    same = [*(own for own, other in take.other_ids.items() if other == SAME_FRAMES), str(take.id)]
    names = {segment_id(own, frames): SAME_FRAMES for own in same}
    names[written := segment_id(name, given)] = map_
    id_ = written if map_ == SAME_FRAMES else segment_id(str(take.id), frames)
    del names[id_]
    record = replace(take.recorded.record, id=id_, take=take.recorded.record.recorded_id)
    recorded = replace(take.recorded, record=record)
    return Identity(recorded, take.spot, take.origin, take.since, ancestors=names, take=take)


def with_segments(source: IngestedSource, known: Sequence[Identity]) -> IngestedSource:
    """Each stands as its whole take, until its edit is applied."""
    episodes = [own.recorded for own in known if own.recorded.source == source.name]
    if len(episodes) == len(source.episodes):
        return source
    # No edit cures them, so they hold for each segment.
    lasting = grouped(filter(source.recording_findings.__contains__, source.findings), place_of)
    shared = [
        replace(finding, segment=episode.segment)
        for episode in episodes
        for finding in (lasting.get(episode.place[:3], ()) if episode.segment else ())
    ]
    findings, of_recordings = [*source.findings, *shared], {*source.recording_findings, *shared}
    return replace(source, episodes=episodes, findings=findings, recording_findings=of_recordings)
