"""A source in figures, the same for `robomill info`, the report and the source's asset."""

from collections import Counter
from typing import Any

import numpy as np

from pipeline.sources.episode import ACTION
from pipeline.validation.source import SourceScan


def source_figures(scan: SourceScan) -> dict[str, Any]:
    read = [episode.scanned for episode in scan.episodes if episode.scanned.length]
    lengths = np.array([episode.length for episode in read] or [0])
    actions = scan.moments_of(ACTION)
    return {
        "format": ", ".join(scan.formats),
        "recordings": len(scan.heads),
        "episodes": len(scan.episodes),
        "frames": int(lengths.sum()),
        "fps": scan.fps,
        "length_mean": float(lengths.mean()),
        "length_std": float(lengths.std()),
        "length_min": int(lengths.min()),
        "length_max": int(lengths.max()),
        "action_min": float(actions.min.min()) if actions else None,
        "action_max": float(actions.max.max()) if actions else None,
        "tasks": dict(Counter(task for episode in read for task in episode.tasks)),
        "splits": dict(Counter(split for episode in read for split in episode.splits)),
        "environment": next((head.metadata for head in scan.heads.values() if head.metadata), {}),
    }
