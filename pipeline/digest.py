"""Keys for cached work."""

from functools import cache
from pathlib import Path

import xxhash
from pydantic_core import to_json


def digest_of(*parts: object) -> str:
    """Digest settings, dataclasses, paths and plain values."""
    return xxhash.xxh3_128_hexdigest(to_json(parts))


@cache
def code_version() -> str:
    """Any change to the engine's code retires every cached result."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
