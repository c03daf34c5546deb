"""Find the shards of a source's recordings, and build those that are lacking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from robomill.core.settings.edits import Edit
from robomill.ingest.recipe import recipe_of
from robomill.ingest.sealing import ingest, shards_of, unsealed
from robomill.ingest.shard import Shard
from robomill.sources.locate import SourceFiles
from robomill.sources.memory import forget_recordings
from robomill.stages.inputs import Inputs
from robomill.store.digests import Digests
from robomill.store.workspace import Workspace


@dataclass
class Cache:
    """The project's own, from which datasets can be written."""

    inputs: Inputs
    # If False, only the exports that hold single images can be written.
    needs_video: bool = True

    @property
    def workspace(self) -> Workspace:
        return self.inputs.workspace

    def shards(self, name: str, files: SourceFiles) -> list[Shard]:
        recipe = recipe_of(self.inputs.settings, name, True, self.inputs.code, self.needs_video)
        return shards_of(files.recordings, recipe, self.workspace.cache, self.inputs.digests)

    def edited(self, shard: Shard, position: int, edit: Edit) -> Shard:
        return replace(shard, only=position, edit=edit)

    def build(self, shards: Sequence[Shard], retry: bool, label: str) -> bool:
        """Return whether any holds something new. `retry` is for faults of no known cause."""
        return _build(self.inputs, self.inputs.digests, shards, retry, label)


@dataclass
class Glance:
    """A cache for only looking at episodes. It encodes nothing, and writes only to `scratch`."""

    inputs: Inputs
    scratch: Path

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.scratch)

    @cached_property
    def _digests(self) -> Digests:
        return Digests(self.workspace.state / "digests.json")

    def shards(self, name: str, files: SourceFiles) -> list[Shard]:
        """Those that a run has sealed spare reading the source."""
        if self.inputs.workspace.cache.is_dir() and self.inputs.settings_file:
            sealed = Cache(self.inputs).shards(name, files)
            if not unsealed(sealed, self.inputs.digests, retry=False):
                return sealed
        recipe = recipe_of(self.inputs.settings, name, False, self.inputs.code)
        return shards_of(files.recordings, recipe, self.workspace.cache, self._digests)

    def edited(self, shard: Shard, position: int, edit: Edit) -> Shard:
        recipe = replace(shard.recipe, for_writing=False)
        return Shard(shard.files, recipe, self.workspace.cache / shard.home.name, position, edit)

    def build(self, shards: Sequence[Shard], retry: bool, label: str) -> bool:
        own = [shard for shard in shards if not shard.recipe.for_writing]
        return _build(self.inputs, self._digests, own, retry, label)


def _build(
    inputs: Inputs, digests: Digests, shards: Sequence[Shard], retry: bool, label: str
) -> bool:
    has_news = ingest(unsealed(shards, digests, retry), inputs.settings, digests, label)
    digests.save()
    forget_recordings()
    return has_news
