"""`robomill repair`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.cli.direct import looking_at, merge_into, settings_for
from pipeline.errors import GateClosed, SettingsError
from pipeline.findings import Finding
from pipeline.repair.mend import Mending, write_view
from pipeline.report.document import report_data
from pipeline.report.text import counted, printable, report_text
from pipeline.sources.files import list_files
from pipeline.sources.formats import format_of, open_recording
from pipeline.sources.lerobot.metadata import read_metadata
from pipeline.store.folder import require_ours
from pipeline.store.workspace import refuse_overlap
from pipeline.validation.episode import as_findings

_ANY_ACTION = (-1e30, 1e30)
_KEEP_WHAT_IS_SOUND = {"on_invalid": "quarantine", "max_bad_share": 1}


def repair_path(path: Path, output: Path | None, flags: Mapping[str, Any]) -> int:
    path = path.resolve()
    if format_of(path) != "lerobot":
        raise SettingsError(
            f"{path} is no LeRobot dataset. For other formats, leave bad episodes out with "
            "`robomill merge --on-invalid quarantine`."
        )
    if output:
        refuse_overlap(output, [path])
        require_ours(output.resolve())
        output.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".robomill-repair-", dir=output and output.absolute().parent
    ) as scratch:
        view = Path(scratch, "view", path.name)
        mending = _mend(path, flags, view)
        flags = {**flags, "follow_links": True}
        for step in mending.steps:
            print(printable(step))
        for number, why in sorted(mending.refused.items()):
            print(printable(f"Episode {number} is left out: {why}."))
        if not mending.kept:
            raise GateClosed("No episode can be recovered.")
        if flags["action_range"] is None and _has_other_units(view, flags):
            print(
                "Action bounds are not checked: most episodes exceed [-1, 1]. Give --action-range."
            )
            flags = {**flags, "action_range": _ANY_ACTION}
        if output:
            report, _, exit_code = merge_into([view], output, flags, _KEEP_WHAT_IS_SOUND)
        else:
            with looking_at(view, flags, **_KEEP_WHAT_IS_SOUND) as verdict:
                report, exit_code = report_data(verdict), verdict.exit_code
    if exit_code:
        print(report_text(report, with_notes=False))
        return exit_code
    for item in report["quarantined"]:
        print(printable(f"Episode {item['episode']} is left out: {item['reason']}"))
    for source in report["sources"].values():
        for note in source["notes"]:
            print(printable(note))
    (totals,) = report["embodiments"].values()
    kept = f"{totals['episodes']} of {counted(mending.kept + len(mending.refused), 'episode')}"
    done = f"Wrote {output}" if output else "With -o DIR, this would be written"
    print(
        f"{done}: {kept}, {counted(totals['frames'], 'frame')}, with new indices, totals and stats."
    )
    return 0


def _has_other_units(view: Path, flags: Mapping[str, Any]) -> bool:
    """The default range must not cost a dataset in degrees all its episodes."""
    with looking_at(view, flags) as verdict:
        outside = sum(finding.code == "action-out-of-range" for finding in verdict.findings)
        return 2 * outside > len(verdict.scans[0].episodes)


def _mend(path: Path, flags: Mapping[str, Any], view: Path) -> Mending:
    (source,) = settings_for([path], flags, view).sources.values()
    if outside := list_files(path, source.follow_links).links_outside:
        raise GateClosed(
            f"{outside[0]} links out of the dataset. To trust it: --set follow_links=true"
        )
    faults: list[Finding] = []
    with as_findings(faults):
        open_recording(path, source).close()
    for fault in faults:
        raise GateClosed(f"{fault.file or path}: {fault.problem} {fault.remedy}")
    return write_view(read_metadata(path), source, view)
