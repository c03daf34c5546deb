"""Stored images, raw or as image files, turned into what a camera yields."""

import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from PIL import ExifTags, Image, UnidentifiedImageError

from robomill.core.depth import DepthCoding
from robomill.core.episode import Frames, Picture
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable
from robomill.sources.faults import concerning, refusing
from robomill.sources.files import refuse_lfs_pointer

MIN_SIDE = 16
MAX_IMAGE_BYTES = 2**29
_PAST_ONE = 1.5
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "AVIF")


def decode_image(data: bytes) -> Picture:
    """Turned as its EXIF says, else as stored: any number of channels, 8 or 16 bits, or float."""
    try:
        if data.startswith(b"\x89PNG"):  # Decoding alone does not look at its checksums.
            Image.open(io.BytesIO(data), formats=("PNG",)).verify()
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            pixels = np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image)
            turn = image.getexif().get(ExifTags.Base.Orientation)
    except (OSError, ValueError, IndexError, SyntaxError, Image.DecompressionBombError) as error:
        raise_machine_fault(error)
        cause = "it is not an image file" if isinstance(error, UnidentifiedImageError) else error
        problem = f"A stored image cannot be decoded: {cause}."
        raise Unreadable("picture-undecodable", problem) from None
    return _upright(pixels, turn)


def _upright(pixels: Picture, turn: object) -> Picture:
    """Pillow's own function also writes the other tags again, and fails on odd ones."""
    if turn not in range(2, 9):
        return pixels
    flipped = pixels[:: -1 if turn in (3, 4, 6, 7) else 1, :: -1 if turn in (2, 3, 7, 8) else 1]
    return np.ascontiguousarray(flipped.swapaxes(0, 1) if turn in (5, 6, 7, 8) else flipped)


def is_image(shape: tuple[int, ...], dtype: np.dtype[Any], key: str) -> bool:
    """Tell whether per-frame values of this shape are colour, grey or depth images."""
    if len(shape) == 3 and shape[2] not in (1, 3, 4):
        shape = (*shape[1:], shape[0])
    if len(shape) not in (2, 3) or min(shape[:2]) < MIN_SIDE or dtype.kind not in "uif":
        return False
    if shape[2:] in ((3,), (4,)):
        return bool(dtype == np.uint8 or dtype.kind == "f")
    return shape[2:] in ((), (1,)) and (dtype == np.uint8 or "depth" in key.lower())


def _channels_last(image: Picture) -> Picture:
    if image.ndim == 3 and image.shape[2] not in (1, 3, 4):
        image = image.transpose(1, 2, 0)
    return image[..., 0] if image.shape[2:] == (1,) else image


def _scale_of(image: Picture) -> str:
    """In one channel, the type says whether a value is grey, millimetres or metres."""
    return "float" if image.dtype.kind == "f" else "byte" if image.dtype == np.uint8 else "count"


def frames_of(read: Callable[[], Iterable[Picture]]) -> Frames:
    """Wrap stored images. The first one tells their size, and whether they are depth."""
    first = _channels_last(next(iter(read())))
    if not first.size or first.shape[2:] not in ((), (3,), (4,)):
        problem = f"An image has the shape {first.shape}, which is neither colour nor grey."
        raise Unreadable("picture-undecodable", problem)
    size = (first.shape[0], first.shape[1])
    depth = None
    if first.ndim == 2 and first.dtype != np.uint8:
        depth = DepthCoding(unit="m" if first.dtype.kind == "f" else "mm")

    def images() -> Iterator[Picture]:
        # Floats are either 0..1 or 0..255. A dark image alone does not tell which.
        is_float = depth is None and first.dtype.kind == "f"
        in_bytes = is_float and any(image.max() > _PAST_ONE for image in read())
        for number, stored in enumerate(read()):
            image = _channels_last(stored)
            if image.shape != first.shape:
                problem = f"Image {number} has the shape {image.shape}, not {first.shape}."
                raise Unreadable("video-size", problem)
            if image.ndim == 2 and _scale_of(image) != _scale_of(first):
                problem = f"Image {number} holds {image.dtype}, and the first {first.dtype}."
                raise Unreadable("picture-undecodable", problem)
            if depth is None and image.dtype.kind == "f":
                if not -0.01 < image.min() <= image.max() < 256:
                    held = f"{image.min():g} to {image.max():g}"
                    problem = f"Image {number} holds {held}: neither 0..1 nor 0..255."
                    raise Unreadable("picture-undecodable", problem)
                image = np.rint(image if in_bytes else image * 255).clip(0, 255).astype("u1")
            if depth is None and image.ndim == 2:
                image = np.repeat(image[..., None], 3, axis=2)
            yield image if depth else image[..., :3]

    return Frames(images, size, depth, mark=xxhash.xxh3_64_hexdigest(first.tobytes()))


def is_image_file(data: bytes) -> bool:
    return data.startswith((b"\xff\xd8\xff", b"\x89PNG"))


def read_images(paths: Iterable[Path]) -> Iterator[Picture]:
    for path in paths:
        with concerning(file=path.name):
            refuse_lfs_pointer(path)
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise Unreadable("limit-exceeded", "An image file has more than 512 MB.")
            image = _array_in(path) if is_array_file(path) else decode_image(path.read_bytes())
        yield image


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _array_in(path: Path) -> Picture:
    # Mapping compares the declared size with the file's, before any memory is taken.
    with refusing(ValueError, "picture-undecodable", "A stored image cannot be read"):
        image = np.array(np.lib.format.open_memmap(path, mode="r"))
    if not is_image(image.shape, image.dtype, "depth"):
        problem = f"An array of {image.dtype} in the shape {image.shape} is no image."
        raise Unreadable("picture-undecodable", problem)
    return image
