"""Write the video files of a merged dataset, keeping those of the last build that still fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.digest import digest_of
from pipeline.export.lerobot.clips import EpisodeClips
from pipeline.export.lerobot.plan import FILES_PER_CHUNK, ClipSize, Placement, plan_clips
from pipeline.parallel import in_threads
from pipeline.sources.lerobot.metadata import VIDEO_PATH
from pipeline.store.folder import link_or_copy
from pipeline.video.clip import Clip, packet_sizes, track_header
from pipeline.video.join import join_clips


@dataclass(frozen=True)
class VideoFile:
    name: str
    key: str
    clips: list[Clip]


def video_name(camera: str, file: int) -> str:
    chunk, number = divmod(file, FILES_PER_CHUNK)
    return VIDEO_PATH.format(video_key=camera, chunk_index=chunk, file_index=number)


def plan_camera(
    episodes: Sequence[EpisodeClips], camera: str, max_bytes: float, fps: float
) -> tuple[list[Placement], list[VideoFile]]:
    clips = [episode.clip(camera) for episode in episodes]
    sizes = []
    for episode, clip, before in zip(episodes, clips, [None, *episodes], strict=False):
        is_first = before is None or before.batch.scan.folder != episode.batch.scan.folder
        size = int(packet_sizes(clip).sum())
        sizes.append(ClipSize(track_header(clip), size, clip.frame_count, is_first))
    placements = plan_clips(sizes, max_bytes, fps)
    members: dict[int, list[int]] = {}
    for position, placement in enumerate(placements):
        members.setdefault(placement.file, []).append(position)
    return placements, [
        VideoFile(
            video_name(camera, file),
            digest_of([episodes[at].key(camera) for at in positions], fps),
            [clips[at] for at in positions],
        )
        for file, positions in members.items()
    ]


def write_videos(
    folder: Path, files: Sequence[VideoFile], fps: float, earlier: Mapping[str, Path], ahead: Path
) -> None:
    """`earlier` has files of the last build by key, and the folder `ahead` those joined already."""

    def write(file: VideoFile) -> None:
        target = folder / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.key in earlier:
            link_or_copy(earlier[file.key], target)
        elif (ahead / file.key).exists():
            (ahead / file.key).rename(target)
        else:
            join_clips(file.clips, target, fps)

    in_threads(write, files, "Copying video")
