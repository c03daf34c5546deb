"""Generated pictures, states and actions that say which take and frame they are."""

import numpy as np

SIZE = (48, 80)
_BITS = 10


def picture(take, frame, size=SIZE):
    """Two bar codes over a green and blue footer, whose colours show turns and swaps."""
    bars = np.array([[value >> bit & 1 for bit in range(_BITS)] for value in (take, frame)]) * 255
    cells = np.zeros((3, _BITS, 3), np.uint8)
    cells[:2] = bars[..., None]
    cells[2, : _BITS // 2], cells[2, _BITS // 2 :] = (20, 200, 20), (20, 20, 220)
    rows, columns = np.arange(size[0]) * 3 // size[0], np.arange(size[1]) * _BITS // size[1]
    return cells[rows][:, columns]


def pictures(take, count, size=SIZE):
    return np.stack([picture(take, frame, size) for frame in range(count)])


def read_picture(image):
    rows = ((np.arange(3) + 0.5) * image.shape[0] / 3).astype(int)
    columns = ((np.arange(_BITS) + 0.5) * image.shape[1] / _BITS).astype(int)
    cells = image[rows][:, columns].astype(int)
    assert (cells[2, 0].argmax(), cells[2, -1].argmax()) == (1, 2), "not upright RGB"
    return tuple(int((row.mean(axis=1) > 127) @ 2 ** np.arange(_BITS)) for row in cells[:2])


def states(take, count):
    frames = np.arange(count)
    waves = np.cos(np.add.outer(frames * 0.2, [take, take + 1]))
    return np.column_stack([np.full(count, take), frames, waves]).astype(np.float32)


def actions(take, count):
    reach = 0.3 + 0.06 * (take % 11)
    return (reach * np.sin(np.add.outer(np.arange(count) * 0.3 + take, [0, 1, 2]))).astype(
        np.float32
    )
