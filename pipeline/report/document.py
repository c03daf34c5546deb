"""The report as plain data: what report.json holds."""

from dataclasses import asdict
from typing import Any

from pipeline import __version__
from pipeline.findings import Finding
from pipeline.report.figures import source_figures
from pipeline.validation.verdict import Verdict


def finding_data(finding: Finding) -> dict[str, Any]:
    kind = finding.kind
    return {"code": finding.code, "severity": kind.severity, "check": kind.check, **vars(finding)}


def quarantined_episodes(verdict: Verdict) -> list[dict[str, Any]]:
    reasons: dict[tuple[Any, ...], list[Finding]] = {}
    for finding in verdict.quarantined:
        reasons.setdefault((finding.source, finding.recording, finding.episode), []).append(finding)
    return [
        {
            **dict(zip(("source", "recording", "episode"), place, strict=True)),
            "codes": list(dict.fromkeys(finding.code for finding in findings)),
            "reason": findings[0].problem,
        }
        for place, findings in reasons.items()
    ]


def report_data(verdict: Verdict) -> dict[str, Any]:
    return {
        "format": 1,
        "passed": verdict.passed,
        "robomill": __version__,
        "findings": [finding_data(finding) for finding in verdict.findings],
        "not_checked": [asdict(item) for item in verdict.not_checked],
        "quarantined": quarantined_episodes(verdict),
        "sources": {
            scan.name: {
                "embodiment": scan.settings.embodiment,
                "hub": scan.settings.hub,
                "commit": scan.located.commit,
                "fingerprint": scan.located.fingerprint,
                **source_figures(scan),
                "notes": scan.notes,
            }
            for scan in verdict.scans
        },
        "embodiments": {
            name: {
                "episodes": len(selection.episodes),
                "frames": sum(episode.scanned.length for episode in selection.episodes),
            }
            for name, selection in verdict.selections.items()
        },
    }
