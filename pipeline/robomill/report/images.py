"""Recorded images as people are shown them: turned, cropped and masked, and depth in grey."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw

from robomill.catalog.episode import Place, place_of
from robomill.catalog.source import IngestedSource
from robomill.core.episode import Camera, Episode, Picture
from robomill.core.findings import Unreadable
from robomill.core.user_code import UserCodeError
from robomill.ingest.image_steps import ImageSteps
from robomill.sources.faults import as_findings, reading
from robomill.video.clip import Packets
from robomill.video.index import read_index


@dataclass(frozen=True)
class ShownCamera:
    name: str
    recorded: Camera
    steps: ImageSteps
    size: tuple[int, int]
    # Of a cut episode. The frames around it may be a segment that has a mask of its own.
    cut: tuple[int, int] | None = None

    def images_from(self, first: int) -> Iterator[tuple[int, Picture]]:
        """With their frames. Only video can start at `first`; other images start at 0."""
        camera = self.recorded
        if isinstance(camera, Packets):
            clip = camera.clip
            start = clip.first_frame + first
            count = min(clip.frame_count - first, read_index(clip.path).frame_count - start)
            if start < 0 or count <= 0:  # A damaged episode may claim frames outside its video.
                return
            camera = replace(camera, clip=replace(clip, first_frame=start, frame_count=count))
        images = self.steps.changed(self.name, camera, []).read()
        try:
            yield from enumerate(images, first if isinstance(camera, Packets) else 0)
        except UserCodeError as error:  # Only on a sound episode does that fail a run.
            raise Unreadable("unreadable", str(error), "") from None

    def image_near(self, frame: int, most_skipped: int) -> tuple[int, Image.Image] | None:
        """With its frame: an earlier one if the video ends first, or too many lie before it."""
        first, stop = self.cut or (0, frame + 1)
        frame = max(first, min(frame, stop - 1))
        with as_findings([]), reading():
            if isinstance(camera := self.recorded, Packets):
                held = read_index(camera.clip.path).frame_count - camera.clip.first_frame
                frame = max(first, min(frame, held - 1, camera.clip.frame_count - 1))
            else:
                frame = min(frame, first + most_skipped)
            for at, pixels in self.images_from(frame):
                if at == frame:
                    return frame, as_image(pixels)
        return None


def shown_cameras(
    episode: Episode, steps: ImageSteps | None, cut: tuple[int, int] | None = None
) -> dict[str, ShownCamera]:
    """None at all if a step misfits, since it may have been meant for any of them."""
    with contextlib.suppress(Unreadable):
        if steps:
            changed = steps.apply(episode).cameras
            return {
                name: ShownCamera(name, camera, steps, changed[name].size, cut)
                for name, camera in episode.cameras.items()
            }
    return {}


def misplaced(source: IngestedSource) -> set[Place]:
    """The episodes whose video may be that of another, whose edit hides a part of it."""
    hiding = {own.files.name for own in source.edited if own.edit and own.edit.changes_images}
    faults = (f for f in source.findings if f.recording in hiding and f.code.startswith("video-"))
    return {place_of(finding) for finding in faults}


def farthest_depth(depth: Picture) -> float:
    return float(np.quantile(np.nan_to_num(depth, posinf=0), 0.99)) or 1.0


def as_image(pixels: Picture, farthest: float | None = None) -> Image.Image:
    """Depth is grey, from black at the camera to white at `farthest`."""
    if pixels.ndim == 2:
        shares = np.nan_to_num(pixels / (farthest or farthest_depth(pixels))).clip(0, 1)
        pixels = (shares * 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(pixels))


def with_grid(image: Image.Image) -> Image.Image:
    """Lines at the same places in two images let the eye see a small shift between them."""
    image, (width, height) = image.convert("RGB"), image.size
    draw = ImageDraw.Draw(image, "RGBA")
    for share in (0.25, 0.5, 0.75):
        for offset, colour in enumerate(("#ffffffa0", "#00000070")):
            x, y = round(share * width) + offset, round(share * height) + offset
            draw.line((x, 0, x, height), colour)
            draw.line((0, y, width, y), colour)
    return image
