"""Check robot demonstrations, merge them frame-exactly, and prepare them for training.

docs/python.md describes these names. Everything else in the project is internal.
"""

from pipeline import __version__
from pipeline.api.catalog import episodes
from pipeline.api.direct import Merged, check, merge
from pipeline.api.export import Exported, export
from pipeline.api.failures import CheckFailed
from pipeline.api.running import definitions, run
from pipeline.catalog.table import CatalogRow
from pipeline.errors import (
    GateClosed,
    NotTrainingData,
    OutputMismatch,
    RobomillError,
    SettingsError,
    SourceChanged,
)
from pipeline.ingest.user_episode import EpisodeArrays, Problem
from pipeline.mixtures.dataset import MixtureDataset, validation_datasets
from pipeline.report.document import Report, ReportedFinding
from pipeline.stages.outcome import RunResult
from pipeline.training import Normalizer, WindowDataset

__all__ = [
    "CatalogRow",
    "CheckFailed",
    "EpisodeArrays",
    "Exported",
    "GateClosed",
    "Merged",
    "MixtureDataset",
    "Normalizer",
    "NotTrainingData",
    "OutputMismatch",
    "Problem",
    "Report",
    "ReportedFinding",
    "RobomillError",
    "RunResult",
    "SettingsError",
    "SourceChanged",
    "WindowDataset",
    "__version__",
    "check",
    "definitions",
    "episodes",
    "export",
    "merge",
    "run",
    "validation_datasets",
]
