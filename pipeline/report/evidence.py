"""What a finding looks like: a picture from its episode, and a plot of the offending stretch."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from pipeline.catalog.episode import CatalogEpisode
from pipeline.findings import Finding
from pipeline.ingest.conform import oriented
from pipeline.report.plots import Plot, data_url, stretch_plot
from pipeline.sources.columns import is_numeric, to_matrix
from pipeline.sources.episode import ACTION, TIMESTAMP, Camera, Episode, Packets
from pipeline.sources.faults import as_findings, reading
from pipeline.sources.selection import select
from pipeline.video.decode import Picture
from pipeline.video.index import read_index

_THUMBNAIL = (168, 126)
_FURTHEST_STORED_FRAME = 300  # Pictures that are no video are reached only by reading on.


@dataclass
class Evidence:
    thumbnail: str | None = None
    caption: str = ""
    plot: Plot | None = None


def gather_evidence(source: CatalogEpisode, finding: Finding) -> Evidence:
    """The episode is damaged, so either part may be missing; the finding already says why."""
    evidence = Evidence()
    with as_findings([]), source.part.shard.open() as recording, reading():
        episode = select(recording, recording.read(source.record.position))
        evidence.plot = _plot(episode, finding)
        names = sorted(episode.cameras, key=lambda name: name != finding.feature)
        for name in names:
            with as_findings([]), reading():
                camera = oriented(name, episode.cameras[name], recording.source, [])
                frame, picture = _picture(camera, finding.frames[0] if finding.frames else 0)
                evidence.thumbnail = _thumbnail(picture)
                evidence.caption = f"{name.rsplit('.', 1)[-1]}, frame {frame}"
                break
    return evidence


def _plot(episode: Episode, finding: Finding) -> Plot | None:
    columns = episode.rows.column_names
    key = finding.feature if finding.feature in columns else ACTION
    if key is None or key not in columns or not is_numeric(episode.rows[key].type):
        return None
    values = to_matrix(episode.rows[key])
    if key == TIMESTAMP:
        steps = np.diff(values, axis=0)
        key, values = "seconds since the frame before", np.concatenate([steps[:1], steps])
    return stretch_plot(key, values, finding.frames or (0, len(values))) if len(values) else None


def _picture(camera: Camera, frame: int) -> tuple[int, Picture]:
    if isinstance(camera, Packets):
        clip = camera.clip
        frame = min(frame, read_index(clip.path).frame_count - 1 - clip.first_frame)
        if frame < 0 or clip.first_frame < 0:
            raise LookupError("None of the episode's frames is in the video.")
        one = replace(
            camera, clip=replace(clip, first_frame=clip.first_frame + frame, frame_count=1)
        )
        return frame, next(one.read())
    frame = min(frame, _FURTHEST_STORED_FRAME)
    return frame, next(itertools.islice(camera.read(), frame, None))


def _thumbnail(picture: Picture) -> str:
    if picture.ndim == 2:
        picture = (np.nan_to_num(picture) * (255 / max(float(np.nanmax(picture)), 1e-9))).astype(
            np.uint8
        )
    image = Image.fromarray(np.ascontiguousarray(picture))
    image.thumbnail(_THUMBNAIL)
    return data_url(image, "JPEG")
