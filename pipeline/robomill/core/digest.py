"""Keys for stored work."""

import hashlib
from pathlib import Path

import xxhash
from pydantic_core import to_json

# Part of each stage's keys. Raise one when the stage gives other results for the same input.
STAGE_VERSIONS = {"encode": 4, "ingest": 23, "peers": 1, "export": 4, "training": 5, "report": 3}


def digest_of(*parts: object) -> str:
    """Digest settings, dataclasses, paths and plain values."""
    return xxhash.xxh3_128_hexdigest(to_json(parts))


def file_digest(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
