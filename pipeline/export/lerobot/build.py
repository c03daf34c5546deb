"""Build one merged dataset in a staging folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.export.lerobot.clips import EpisodeClips
from pipeline.export.lerobot.meta import Contents, OutputEpisode
from pipeline.export.lerobot.staged import rows_at, staged_rows
from pipeline.export.lerobot.verify import verify
from pipeline.export.lerobot.videos import plan_camera, write_videos
from pipeline.export.lerobot.writer import write_dataset
from pipeline.findings import Finding
from pipeline.settings.schema import Merge
from pipeline.store.folder import stamp
from pipeline.validation.layout import Layout
from pipeline.validation.source import SourceEpisode
from pipeline.validation.verdict import Selection


def build_dataset(
    folder: Path,
    selection: Selection,
    clips: Sequence[EpisodeClips],
    limits: Merge,
    earlier: Mapping[str, Path],
    ahead: Path,
) -> list[Finding]:
    """Write, verify and stamp the dataset. Any finding means that it must not be used."""
    layout = selection.layout
    plans = {
        c: plan_camera(clips, c, limits.video_file_mb * 1e6, layout.fps) for c in layout.cameras
    }
    files = [file for _, planned in plans.values() for file in planned]
    write_videos(folder, files, layout.fps, earlier, ahead)
    episodes = [
        OutputEpisode(
            episode.scanned.length,
            episode.scanned.tasks,
            episode.source,
            episode.recording,
            episode.number,
            episode.scanned.splits,
            episode.scanned.hash,
            {camera: placements[position] for camera, (placements, _) in plans.items()},
            episode.scanned.row_bytes + _widening(episode, layout),
        )
        for position, episode in enumerate(selection.episodes)
    ]
    rows = rows_at(selection.episodes)
    data = zip(staged_rows(rows), (episode.histograms() for episode in clips), strict=True)
    write_dataset(folder, Contents(layout, episodes, selection.robot_type, limits), data)
    originals = [{camera: episode.clip(camera) for camera in episode.cameras} for episode in clips]
    findings = verify(folder, selection.action_range, rows, originals)
    summary = {
        "episodes": len(episodes),
        "frames": sum(episode.length for episode in episodes),
        "fps": layout.fps,
        "video_files": len(files),
        "video_files_reused": sum(file.key in earlier for file in files),
        "clips_encoded": sum(len(e.cameras) - len(e.scanned.copied) for e in clips),
    }
    stamp(folder, selection.key, summary, {file.name: file.key for file in files})
    return findings


def _widening(episode: SourceEpisode, layout: Layout) -> int:
    """Columns may be stored wider than their source had them, as float32 beside float64."""
    if episode.layout is None or episode.layout == layout:
        return 0
    return episode.scanned.length * (layout.number_bytes - episode.layout.number_bytes)
