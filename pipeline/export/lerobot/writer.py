"""LeRobot v3.0 as a writer."""

import json
from dataclasses import dataclass
from pathlib import Path

from pipeline.catalog.verdict import Selection
from pipeline.digest import STAGE_VERSIONS, digest_of
from pipeline.export.lerobot import meta
from pipeline.export.lerobot.rows import plan_data_files, write_rows
from pipeline.export.lerobot.verify import verify
from pipeline.export.lerobot.videos import VideoPlan, plan_videos, write_videos
from pipeline.export.protocol import Earlier, Written
from pipeline.findings import Finding
from pipeline.settings.schema import Merge
from pipeline.stats.exact import Stats


@dataclass(frozen=True)
class LeRobotSummary:
    episodes: int
    frames: int
    fps: float
    data_files: int
    data_files_reused: int
    video_files: int
    video_files_reused: int
    clips_encoded: int


@dataclass(frozen=True)
class LeRobotWriter:
    limits: Merge
    # For a part of another dataset: where its clips lie there, and the stats that it carries.
    videos: VideoPlan | None = None
    stats: dict[str, Stats] | None = None

    def key(self, selection: Selection) -> str:
        return digest_of(STAGE_VERSIONS["export"], selection.key, self.limits)

    def plan_videos(self, selection: Selection) -> VideoPlan:
        return self.videos or plan_videos(selection, self.limits.video_file_mb * 1e6)

    def write(
        self, folder: Path, selection: Selection, earlier: Earlier
    ) -> Written[LeRobotSummary]:
        videos, fps = self.plan_videos(selection), selection.layout.fps
        write_videos(folder, videos.files, fps, earlier)
        contents = meta.Contents(selection, videos.placements, self.limits)
        data = plan_data_files(contents)
        stats = write_rows(folder, contents, data, earlier, self.stats)
        meta.write_tasks(folder, dict(enumerate(contents.task_numbers)))
        meta.write_descriptions(folder, contents)
        (folder / "meta/stats.json").write_text(json.dumps(stats, indent=1))
        records = [episode.record for episode in selection.episodes]
        summary = LeRobotSummary(
            len(records),
            sum(record.length for record in records),
            fps,
            len(data),
            sum(file.key in earlier for file in data),
            len(videos.files),
            sum(file.key in earlier for file in videos.files),
            sum(clip.is_encoded for record in records for clip in record.clips.values()),
        )
        return Written(
            summary, {f.name: f.key for f in data} | {f.name: f.key for f in videos.files}
        )

    def verify(self, folder: Path, selection: Selection, earlier: Earlier) -> list[Finding]:
        return verify(folder, selection, set(earlier.values()))
