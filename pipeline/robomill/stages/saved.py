"""What one step leaves for the next: the verdict and the splits."""

from dataclasses import dataclass
from pathlib import Path

from robomill.core.sides import Side, Split
from robomill.store.records import load
from robomill.store.workspace import Workspace


@dataclass(frozen=True)
class SavedVerdict:
    inputs: str
    passed: bool
    report_key: str
    merge_keys: dict[str, str]
    split_key: str | None  # A digest of which episodes lie where. Only projects have one.
    catalog: str | None  # The digest of the catalog's file.
    shards: list[str]  # Those that it rests on, as paths in the cache.
    recordings: list[str]


@dataclass(frozen=True)
class SavedSplit:
    key: str
    split: Split
    leaks: list[str]


@dataclass(frozen=True)
class Splits:
    embodiments: dict[str, SavedSplit]
    format: int = 1


def verdict_file(workspace: Workspace) -> Path:
    return workspace.state / "verdict.json"


def saved_splits(workspace: Workspace) -> dict[str, SavedSplit]:
    return (load(workspace.splits, Splits) or Splits({})).embodiments


def saved_sides(workspace: Workspace, embodiment: str) -> list[Side]:
    """The settings do not name them all, as sources bring validation splits of their own."""
    saved = saved_splits(workspace).get(embodiment)
    return list(saved.split.sides) if saved else []
