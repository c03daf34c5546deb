"""What training code imports. It needs neither torch nor Dagster."""

from pipeline.training.dataset import WindowDataset, validation_datasets
from pipeline.training.normalizer import Normalizer

__all__ = ["Normalizer", "WindowDataset", "validation_datasets"]
