"""Where each recording's scan lies in the cache, and what of it is still to do."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from pipeline.digest import code_version, digest_of
from pipeline.errors import GateClosed
from pipeline.parallel import in_processes
from pipeline.settings.schema import Embodiment, Settings, Video
from pipeline.sources.locate import SourceFiles
from pipeline.store.records import Record, load
from pipeline.validation.batches import Batch, Head, RecordingScan
from pipeline.validation.episode import Recipe

_EXTRAS = ("mcap", "mcap_ros2", "mcap_protobuf", "array_record", "imagecodecs")


def plan_scans(
    settings: Settings, name: str, located: SourceFiles, cache: Path, for_merging: bool = True
) -> list[RecordingScan]:
    source = settings.sources[name]
    # What does not change an episode stays out of the recipe, and so out of the cache key.
    neutral = {"path": "", "hub": None, "revision": "", "embodiment": "", "exclude_episodes": ()}
    recipe = Recipe(
        source.model_copy(update=neutral),
        settings.embodiments.get(source.embodiment, Embodiment()),
        Video(**settings.video.model_dump(include={"depth_max"}, exclude_unset=True)),
        settings.deep,
        for_merging,
    )
    extras = [importlib.util.find_spec(module) is not None for module in _EXTRAS]
    # File size says little about the cost of decoding, or about how many workers wait.
    batching = (settings.batch_episodes, 16 if settings.deep or settings.cluster else 1)
    common = digest_of(recipe, extras, batching, code_version())
    return [
        RecordingScan(
            found, recipe, cache / digest_of(common, found.path, found.listing), *batching
        )
        for found in located.recordings
    ]


def run_unit(unit: RecordingScan | Batch) -> None:
    unit.run()


def pending_batches(scans: Sequence[RecordingScan], label: str) -> list[Batch]:
    """Open each new recording, and return the batches that have no result yet."""
    in_processes(
        run_unit, [scan for scan in scans if not scan.head_file.exists()], f"Opening {label}"
    )
    batches = (batch for scan in scans for batch in scan.batches(saved(scan.head_file, Head)))
    return [batch for batch in batches if not batch.result_file.exists()]


def forget_read_errors(scans: Sequence[RecordingScan]) -> None:
    """A read can fail for a passing reason, such as a network drive that was away."""
    for scan in scans:
        for path in scan.folder.glob("*.json"):
            if b'"code":"unreadable"' in path.read_bytes():
                path.unlink()


def saved(path: Path, kind: type[Record]) -> Record:
    record = load(path, kind)
    if record is None:
        path.unlink(missing_ok=True)
        raise GateClosed(f"The cached file {path} was damaged and has been removed. Run again.")
    return record
