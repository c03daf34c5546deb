"""How a training folder is meant to be read."""

from collections.abc import Collection
from dataclasses import dataclass

from robomill.core.errors import NotTrainingData
from robomill.core.settings.schema import Mode
from robomill.stats.exact import Stats

CARD_FILE = "meta/training.json"


@dataclass(frozen=True)
class RelativeActions:
    """Stats of `action - state` over whole windows, the state being the last observed one."""

    absolute_dimensions: list[int]
    stats: Stats


@dataclass(frozen=True)
class TrainingCard:
    embodiment: str
    group: str | None
    mode: Mode
    horizon: int
    n_obs_steps: int
    n_action_steps: int
    pad_before: int
    pad_after: int
    relative_actions: RelativeActions | None
    image_size: tuple[int, int] | None
    frames_key: str | None
    format: int = 1


def not_for_training(folder: object, names: Collection[str]) -> NotTrainingData:
    """Say what a folder without a card is instead, by the names directly in it."""
    if "mixture.json" in names:
        return NotTrainingData(f"{folder} is a mixture. Open it with `MixtureDataset`.")
    if "training" in names:
        return NotTrainingData(
            f"{folder} is a whole output or version. Open one of its folders, such as "
            "training/train/ROBOT."
        )
    return NotTrainingData(
        f"{folder} has no {CARD_FILE}, so it cannot be normalised with the training stats. "
        "Open a folder under training/ that `robomill run` wrote. For any other data, "
        f"`robomill.open({str(folder)!r}).windows(horizon=16)` gives such items, not normalised."
    )
