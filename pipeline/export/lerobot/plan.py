"""Place every episode in a file before a byte is written. Positions are whole frames."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.video.join import BYTES_PER_FILE, BYTES_PER_FRAME

# LeRobot compares times as float32, whose steps pass its tolerance from here on.
MAX_FILE_SECONDS = 1024
FILES_PER_CHUNK = 1000


@dataclass(frozen=True, slots=True)
class ClipSize:
    header: bytes
    size_bytes: int
    frame_count: int
    starts_recording: bool = False


@dataclass(frozen=True, slots=True)
class Placement:
    file: int
    first_frame: int


def plan_clips(clips: Sequence[ClipSize], max_bytes: float, fps: float) -> list[Placement]:
    """Pack clips into files in order. One that exceeds a limit by itself gets its own file.

    A file of fair size also ends where a recording does. A recording that is added or removed
    then changes only the files near it, and the others can be kept.
    """
    placements: list[Placement] = []
    file, used_bytes, used_frames, header = -1, 0, 0, None
    for clip in clips:
        cost = clip.size_bytes + clip.frame_count * BYTES_PER_FRAME
        if (
            clip.header != header
            or used_bytes + cost > max_bytes
            or used_frames + clip.frame_count >= MAX_FILE_SECONDS * fps
            or (clip.starts_recording and used_bytes > max_bytes / 8)
        ):
            header = clip.header
            file, used_bytes, used_frames = file + 1, BYTES_PER_FILE + len(header), 0
        placements.append(Placement(file, used_frames))
        used_bytes += cost
        used_frames += clip.frame_count
    return placements


def plan_runs(sizes: Sequence[int], max_size: float) -> list[range]:
    """Cut a sequence into runs whose sizes add up to at most `max_size`, or that hold one item."""
    runs = []
    start = used = 0
    for position, size in enumerate(sizes):
        if position > start and used + size > max_size:
            runs.append(range(start, position))
            start, used = position, 0
        used += size
    return [*runs, range(start, len(sizes))] if sizes else []
