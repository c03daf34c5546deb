"""What a run through Dagster tells the command line."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class RunOutcome:
    exit_code: int
    assets: dict[str, dict[str, Any]] = field(default_factory=dict)  # Metadata by asset key.
    messages: list[str] = field(default_factory=list)
