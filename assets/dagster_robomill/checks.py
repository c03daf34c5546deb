"""The Dagster checks of each kind of asset: what they claim, and whether that holds."""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg

from dagster_robomill.metadata import findings
from robomill.catalog.verdict import Unchecked
from robomill.core.findings import CHECKS, TIMESTAMPS, listed
from robomill.core.settings import Settings
from robomill.core.user_code import label_of, name_of
from robomill.report.entries import Entry
from robomill.report.text import in_brief, stop_reason, where
from robomill.stages.project import Project
from robomill.steps import Key, Made
from robomill.training.checks import NO_LEAKAGE, NORMALIZED_ACTIONS, TRAINING_STATS

_PASSED, _COVERAGE = "passed", "window_coverage"
_CLAIMS = {
    **{name: f"{claim.capitalize()}." for name, claim in CHECKS.items()},
    _PASSED: "No error is left, or only errors in episodes that quarantine leaves out.",
    NO_LEAKAGE: "No episode, and no copy or overlap of one, is in two splits.",
    TRAINING_STATS: "The folder carries the training split's stats.",
    NORMALIZED_ACTIONS: "In a bounded mode, the reader gives actions inside [-1, 1].",
    _COVERAGE: "Every episode gives a window; also counts the observations never conditioned on.",
}


def _checks_of(key: Key, settings: Settings) -> Iterable[str]:
    match key:
        case ["source", _]:
            return [*CHECKS, *map(name_of, settings.checks)]
        case ["merged", _]:
            return CHECKS
        case ["validation_report"]:
            return [_PASSED]
        case ["splits"]:
            return [NO_LEAKAGE]
        case ["training", "train", _]:
            return [TRAINING_STATS, _COVERAGE, NORMALIZED_ACTIONS, NO_LEAKAGE]
        case ["training", *_]:
            return [TRAINING_STATS, _COVERAGE]
    return []


def check_specs(key: Key, settings: Settings) -> Iterator[dg.AssetCheckSpec]:
    # A source's checks do not block: a failure must still reach the report.
    is_source = key[0] == "source"
    claims = dict(_CLAIMS)
    for code in settings.checks if is_source else ():
        claims[name_of(code)] = f"{label_of(code)} holds for every episode."
    for name in _checks_of(key, settings):
        blocking = not is_source and name != _COVERAGE
        yield dg.AssetCheckSpec(name, asset=key, description=claims[name], blocking=blocking)


def check_results(project: Project, made: Made) -> Iterator[dg.AssetCheckResult]:
    """Those that follow from what was made. The training step gives its others itself."""
    summary = made.built.summary
    match made.key[0]:
        case "source":
            for name in _checks_of(made.key, project.settings):
                yield data_check(name, summary.entries, summary.unchecked)
        case "merged":
            yield from map(data_check, CHECKS)
        case "validation_report":
            verdict = project.verdict()
            blocking = [entry for entry in summary.entries if entry.first.blocks]
            metadata = findings(blocking) | {"exit_code": verdict.exit_code}
            reason = stop_reason(summary) or None
            yield dg.AssetCheckResult(
                check_name=_PASSED, passed=verdict.passed, description=reason, metadata=metadata
            )
        case "splits":
            leaks = [leak for saved in summary.embodiments.values() for leak in saved.leaks]
            yield dg.AssetCheckResult(
                check_name=NO_LEAKAGE, passed=not leaks, metadata={"leaks": listed(leaks)}
            )
        case "training":
            figures = ("observations_never_conditioned_on", "episodes_without_window")
            yield dg.AssetCheckResult(
                asset_key=dg.AssetKey(made.key),
                check_name=_COVERAGE,
                passed=not summary.episodes_without_window,
                severity=dg.AssetCheckSeverity.WARN,
                metadata={name: getattr(summary, name) for name in figures},
            )


def data_check(
    name: str, entries: Sequence[Entry] = (), unchecked: Sequence[Unchecked] = ()
) -> dg.AssetCheckResult:
    own = [entry for entry in entries if entry.first.check == name]
    gaps = [item for item in unchecked if item.check in (name, "all")]
    metadata = findings(own)
    if gaps:
        metadata["not checked"] = " ".join(item.reason for item in gaps)
    # Data that could not be read has not passed. Derived timestamps are checked once merged.
    is_blind = any(item.check != TIMESTAMPS for item in gaps)
    cause = next((entry for entry in own if entry.first.severity == "error"), None)
    is_warning = is_blind and not cause
    return dg.AssetCheckResult(
        check_name=name,
        passed=not (cause or is_blind),
        description=f"{where(cause.first)}: {in_brief(cause)}" if cause else None,
        severity=dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
        metadata=metadata,
    )
