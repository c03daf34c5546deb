"""Findings as Dagster checks and tables."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from pipeline.catalog.verdict import Unchecked
from pipeline.findings import (
    ACTION_BOUNDS,
    FRAME_INDICES,
    INTEGRITY,
    TIMESTAMPS,
    Finding,
    errors_in,
)
from pipeline.report.document import reported
from pipeline.user_code import label_of, name_of

_CLAIMS = {
    TIMESTAMPS: "Rows and pictures follow each other at the stated rate.",
    FRAME_INDICES: "Rows are numbered in order, and each episode has exactly its own frames.",
    ACTION_BOUNDS: "Every action is finite and inside its source's action_range.",
    INTEGRITY: "Every file can be read, and every other value is sound.",
}
_COLUMNS = ("severity", "code", "source", "episode", "problem")
_MOST_ROWS = 100


def _claims(own_checks: Sequence[str]) -> dict[str, str]:
    return _CLAIMS | {
        name_of(own): f"{label_of(own)} holds for every episode." for own in own_checks
    }


def data_checks(
    key: dg.AssetKey, blocking: bool, own_checks: Sequence[str] = ()
) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=key, description=claim, blocking=blocking)
        for name, claim in _claims(own_checks).items()
    ]


def findings_table(findings: Sequence[Finding]) -> dict[str, Any]:
    """The report holds all findings; an event holds the first, errors before warnings."""
    errors = len(errors_in(findings))
    metadata: dict[str, Any] = {"errors": errors, "warnings": len(findings) - errors}
    if findings:
        # One wide column of text: the UI squeezes several into unreadable strips.
        rows = [
            vars(reported(f)) | {"problem": f"{f.file or f.source}: {f.problem} {f.remedy}"}
            for f in findings[:_MOST_ROWS]
        ]
        metadata["findings"] = dg.MetadataValue.table(
            [dg.TableRecord({column: row[column] for column in _COLUMNS}) for row in rows],
            dg.TableSchema(
                [dg.TableColumn(c, "int" if c == "episode" else "string") for c in _COLUMNS]
            ),
        )
    return metadata


def data_check_results(
    findings: Sequence[Finding], unchecked: Sequence[Unchecked] = (), own_checks: Sequence[str] = ()
) -> list[dg.AssetCheckResult]:
    results = []
    for name in _claims(own_checks):
        own = [finding for finding in findings if finding.kind.check == name]
        gaps = [item for item in unchecked if item.check in (name, "all")]
        metadata = findings_table(own)
        if gaps:
            metadata["not checked"] = " ".join(item.reason for item in gaps)
        # Data that could not be read has not passed. Derived timestamps are checked once merged.
        is_blind = any(item.check != TIMESTAMPS for item in gaps)
        severity = (
            dg.AssetCheckSeverity.WARN
            if is_blind and not metadata["errors"]
            else dg.AssetCheckSeverity.ERROR
        )
        passed = not (metadata["errors"] or is_blind)
        results.append(
            dg.AssetCheckResult(
                check_name=name, passed=passed, severity=severity, metadata=metadata
            )
        )
    return results
