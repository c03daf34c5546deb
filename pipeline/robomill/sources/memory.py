"""What readers keep of the last recordings, so that each part need not read it again."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")

_clears: list[Callable[[], None]] = []


def kept_while_ingesting(read: Callable[..., Value]) -> Callable[..., Value]:
    """For results that grow with a recording's episodes."""
    cached = lru_cache(maxsize=2)(read)
    _clears.append(cached.cache_clear)
    return cached


def forget_recordings() -> None:
    for clear in _clears:
        clear()
