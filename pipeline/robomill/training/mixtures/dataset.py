"""Read a mixture's windows."""

import fnmatch
import math
import operator
import os
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robomill.core.address import address_in
from robomill.core.episode import ACTION, STATE
from robomill.core.errors import NotTrainingData
from robomill.core.sides import TRAIN, Side
from robomill.sources.files import visible
from robomill.store.buckets.remote_folder import RemoteFolder
from robomill.store.lease import Lease
from robomill.store.records import load, parse
from robomill.store.workspace import Workspace
from robomill.training.card import CARD_FILE as TRAINING_CARD
from robomill.training.dataset import WindowDataset
from robomill.training.items import Batch, Items, Steps
from robomill.training.mixtures.order import Order
from robomill.training.mixtures.plan import CAMERA_PREFIX, CARD_FILE, MixtureCard
from robomill.training.sampler import Lookahead, share_of
from robomill.training.told import UNTOLD, Telling

Groups = dict[str, dict[str, WindowDataset]]


class PaddedWindows(WindowDataset):
    """One embodiment's windows, in the shape that all of a mixture share."""

    shared: Telling  # The further keys of all the mixture's embodiments.

    def __init__(
        self, path: Path, mixture: MixtureCard, embodiment: str, beside: RemoteFolder | None
    ) -> None:
        self.embodiment, self._mixture, self._beside = embodiment, mixture, beside
        self._slots = mixture.embodiments[embodiment].cameras
        super().__init__(path)
        if self._folder.key != mixture.embodiments[embodiment].training_key:
            raise NotTrainingData(f"{self.path} and its mixture are of different runs. Run again.")
        self.cameras = list(dict.fromkeys(filter(None, self._slots.values())))
        self._image_size = mixture.image_size

    def _batch(self, steps: Steps) -> Batch:
        plain, episodes = super()._batch(steps), steps.episodes
        count, width, is_pad = len(episodes), self._mixture.width, plain[f"{ACTION}_is_pad"]
        batch = self._further_keys(plain, is_pad) | {
            "source": [self._folder.data.sources[number] for number in episodes],
            "embodiment": [self.embodiment] * count,
            "task": plain["task"],
            "episode_hash": plain["episode_hash"],
        }
        for key in (STATE, ACTION):
            values = plain.get(key, np.zeros(0, np.float32)).reshape(count, self.horizon, -1)
            batch[key] = _widened(values, width)
            batch[f"{key}_mask"] = np.tile(np.arange(width) < values.shape[-1], (count, 1))
            batch[f"{key}_is_pad"] = is_pad.copy()
        if "action_origin" in plain:
            batch["action_origin"] = _widened(plain["action_origin"], width)
        shape = (count, self.n_obs_steps, *(self._image_size or ()), 3)
        for slot, camera in self._slots.items():
            key = CAMERA_PREFIX + slot
            batch[key] = plain[camera] if camera else np.zeros(shape, np.uint8)
            batch[f"{key}_mask"] = np.full(count, camera is not None)
            batch[f"{key}_is_pad"] = is_pad[:, : self.n_obs_steps].copy()
        return batch

    def _further_keys(self, plain: Batch, is_pad: NDArray[np.bool_]) -> Batch:
        """What this robot lacks is blank, as it is for an episode without it."""
        count = len(is_pad)
        blank = self.shared.batch([UNTOLD] * count, [0] * count, plain["task"])
        batch: Batch = {key: plain.get(key, texts) for key, texts in blank.items()}
        for key in self.shared.labels:
            batch[key] = plain.get(key, np.zeros((*is_pad.shape, 1), bool))
            batch[f"{key}_mask"] = np.full(count, key in plain)
            batch[f"{key}_is_pad"] = is_pad.copy()
        return batch

    def unnormalize(self, key: str, values: ArrayLike) -> NDArray[np.float64]:
        """Take padded values, and return the robot's own dimensions in its units."""
        if key == STATE and key not in self.normalizers:
            return np.asarray(values, np.float64)[..., :0]  # Its items' state is all padding.
        shape = self._folder.data.layout.columns[key].shape or (1,)
        own = np.asarray(values)[..., : math.prod(shape)]
        return super().unnormalize(key, own.reshape(*own.shape[:-1], *shape))


def _widened(values: NDArray[Any], width: int) -> NDArray[Any]:
    wide = np.zeros((*values.shape[:-1], width), values.dtype)
    wide[..., : values.shape[-1]] = values
    return wide


class MixtureDataset(Items):
    """One pass over a folder under `mixtures/`, already shuffled. See docs/training.md."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        epoch: int = 0,
        start: int = 0,
        rank: int = 0,
        world_size: int = 1,
        seed: int | None = None,
    ) -> None:
        card, self._ranks = self._open(path), (rank, world_size)
        if card is None:
            raise NotTrainingData(
                f"{self.path} is no mixture with its training folders. Open a folder under "
                "mixtures/ that `robomill run` wrote, or copy the whole version."
            )
        self._card, self._lookahead = card, Lookahead()
        self._members = {name: self._padded(name, TRAIN) for name in card.embodiments}
        self._shared = reduce(Telling.joined, (own._telling for own in self._members.values()))
        for member in self._members.values():
            member.shared = self._shared
        self.seed = card.seed if seed is None else int(seed)
        self.width, self.slots, self.embodiments = card.width, card.slots, list(card.embodiments)
        first = self._members[self.embodiments[0]]
        self.horizon, self.n_obs_steps = first.horizon, first.n_obs_steps
        self.n_action_steps = first.n_action_steps
        self.set_epoch(epoch, start)

    def _open(self, path: str | os.PathLike[str]) -> MixtureCard | None:
        self.path: Path | str
        if address := address_in(path):
            self.path, self._lease = str(address), None
            self._output = Workspace(Path(self.path).parent.parent)
            self._remote: RemoteFolder | None = RemoteFolder(address)
            return parse(self._remote.read_all([CARD_FILE]).get(CARD_FILE, b""), MixtureCard)
        self.path, self._remote = Path(path).resolve(), None
        self._lease = lease = Lease(Workspace(self.path.parent.parent), self.path)
        self._output = lease.output
        if not lease.folder.exists():
            raise NotTrainingData(f"Nothing is at {self.path}.")
        has_members = (lease.output.root / "training").is_dir()
        return load(lease.folder / CARD_FILE, MixtureCard) if has_members else None

    def _padded(self, embodiment: str, side: Side) -> PaddedWindows:
        folder = self._output.training(embodiment, side)
        return PaddedWindows(folder, self._card, embodiment, self._remote)

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the pass, and skip the `start` items that all ranks together have had of it."""
        windows, draws = zip(*((s.windows, s.draws) for s in self._card.sources), strict=True)
        self._positions = share_of(sum(draws), epoch, int(start), *self._ranks)
        self._order = Order(windows, draws, self.seed, int(epoch))

    def __len__(self) -> int:
        return len(self._positions)

    def _items(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        for batch in () if self._lease else (indices, *self._lookahead.after(indices, len(self))):
            for name, own in self._draw(batch)[1].items():
                self._members[name].prefetch(own)
        embodiments, windows = self._draw(indices)
        items = {name: iter(self._members[name].__getitems__(own)) for name, own in windows.items()}
        return [next(items[embodiment]) for embodiment in embodiments]

    def _draw(self, indices: Sequence[int]) -> tuple[list[str], dict[str, list[int]]]:
        """Return each item's embodiment, and the windows of each embodiment."""
        embodiments, windows = [], dict[str, list[int]]()
        for index in indices:
            number, window = self._order[self._positions[operator.index(index)]]
            source = self._card.sources[number]
            embodiments.append(source.embodiment)
            windows.setdefault(source.embodiment, []).append(source.first_window + window)
        return embodiments, windows

    def unnormalize(self, key: str, values: ArrayLike, embodiment: str) -> NDArray[np.float64]:
        """Return padded `action` or `observation.state` values in one robot's width and units."""
        return self._members[embodiment].unnormalize(key, values)

    def validation_datasets(self) -> Groups:
        """Return `{group: {embodiment: dataset}}`, whose items have the mixture's shape."""
        groups: Groups = {}
        for name, embodiment in self._card.embodiments.items():
            for group in embodiment.groups:
                groups.setdefault(group, {})[name] = own = self._padded(name, Side(group))
                own.shared = self._shared
        return groups


def validation_datasets(output: str | os.PathLike[str]) -> Groups:
    """Return `{group: {embodiment: dataset}}` for an output folder, a version or a mixture."""
    folder, groups = Path(output), Groups()
    if (folder / CARD_FILE).is_file() or (address_in(output) and folder.parent.name == "mixtures"):
        return MixtureDataset(output).validation_datasets()
    for own in _validation_folders(folder):
        groups.setdefault(own.parent.name, {})[own.name] = WindowDataset(own)
    return groups


def _validation_folders(output: Path) -> list[Path]:
    root = output.parent if output.name == "training" else output
    if address := address_in(root):
        cards = fnmatch.filter(RemoteFolder(address).sizes, f"training/*/{TRAINING_CARD}")
        if cards:
            found = fnmatch.filter(cards, "training/valid/*")
            return sorted(root / Path(name).parents[1] for name in found)
    training = output / "training" if (output / "training").is_dir() else output
    if not (training / "train").is_dir() and not (training / "valid").is_dir():
        raise NotTrainingData(
            f"{address_in(output) or output} holds no training data. Give a mixture, a version or "
            "the whole output that `robomill run` wrote."
        )
    groups = visible(training.glob("valid/*/"))
    return [folder for group in groups for folder in visible(group.glob("*/"))]
