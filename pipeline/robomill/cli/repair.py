"""`robomill repair`."""

import contextlib
import fnmatch
import os
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from robomill.api.direct import CheckFailed, check, looking_at, merge_checked
from robomill.api.options import Options, settings_for
from robomill.cli.survey import usual_reach
from robomill.core.address import address_in
from robomill.core.errors import GateClosed, SettingsError
from robomill.core.findings import Unreadable, counted
from robomill.core.settings import Source
from robomill.core.settings.edits import load_edits
from robomill.repair.view import write_view
from robomill.report.occasion import Repairs
from robomill.report.text import printable, report_text
from robomill.sources.faults import reading
from robomill.sources.files import list_files
from robomill.sources.formats import format_of, open_recording
from robomill.sources.lerobot.metadata import read_metadata
from robomill.sources.recording import Recording
from robomill.stages.inputs import EDITS_FILE
from robomill.store.buckets.fetch import temporary_copy
from robomill.store.swap import require_unedited
from robomill.store.workspace import refuse_overlap

_KEEP_WHAT_IS_SOUND = {"on_invalid": "quarantine", "max_bad_share": 1}


def repair(path: Path, output: Path | None, options: Options) -> int:
    if (address := address_in(path)) is None:
        return _repair(path.resolve(), output, options)
    with temporary_copy(address) as copy:
        if len(found := copy.matches) != 1:
            raise SettingsError(f"The address names {len(found)} datasets. Give one.")
        return _repair(found[0].resolve(), output, options)


def _repair(path: Path, output: Path | None, options: Options) -> int:
    if format_of(path) != "lerobot":
        raise SettingsError(
            f"{path} is no LeRobot dataset. For other formats, leave bad episodes out with "
            "`robomill merge --on-invalid quarantine`."
        )
    beside = None
    if output:
        target = output.resolve()
        refuse_overlap(output, [path])
        require_unedited(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = target.parent if os.access(target.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".robomill-repair-", dir=beside) as scratch:
        view = Path(scratch, "view", path.name)
        (source,) = settings_for(path, options, view).sources.values()
        with contextlib.closing(_opened(path, source, options)) as recording:
            fixed = write_view(read_metadata(path), source, view)
            drops = _drops_that_apply(recording, path, view)
        _say(*fixed.steps)
        _say(*(f"Episode {n} is left out: {why}." for n, why in sorted(fixed.refused.items())))
        if not fixed.kept:
            raise GateClosed("No episode can be recovered.")
        options = {**options, "follow_links": True, "drop": drops}
        options |= _guessed_range(view, options) | _KEEP_WHAT_IS_SOUND
        try:
            if output:
                _refuse_unapplied_masks(view, options)
                repairs = Repairs(fixed.steps, fixed.refused)
                report = merge_checked(view, target, options, repairs).report
            else:
                report = check(view, **options)
        except CheckFailed as failure:
            report = failure.report
    if not report.passed:
        print(report_text(report, with_notes=False))
        return 2 if any(finding.code.startswith("setting-") for finding in report.findings) else 1
    _say(*(f"Episode {item.episode} is left out: {item.reason}" for item in report.quarantined))
    _say(*(note for own in report.sources.values() for note in own.notes))
    (totals,) = report.embodiments.values()
    kept = f"{totals.episodes} of {counted(fixed.kept + len(fixed.refused), 'episode')}"
    done = f"Wrote {output}" if output else "With -o DIR, this would be written"
    print(f"{done}: {kept}, {counted(totals.frames, 'frame')}, with new indices, totals and stats.")
    return 0


def _refuse_unapplied_masks(view: Path, options: Options) -> None:
    """Other edits follow the copy when it is merged, but it may also be passed on as it is."""
    edits = {} if "edits" in options else load_edits(Path(EDITS_FILE))
    if not any(edit.changes_images for edit in edits.values()):
        return
    with looking_at(view, {**options, "edits": Path(EDITS_FILE).absolute()}) as project:
        _, placed = project.catalog_of(list(project.settings.sources))
    if any(edits[name].changes_images for name in placed.used):
        raise SettingsError(
            f"{EDITS_FILE} changes images of this dataset, but `repair` does not apply it. "
            f"Add `--set edits={EDITS_FILE}`, or for the recorded images `--set edits=null`."
        )


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _opened(path: Path, source: Source, options: Options) -> Recording:
    if outside := list_files(path, source.follow_links).links_outside:
        raise GateClosed(
            f"{outside[0]} links out of the dataset. To trust it: --set follow_links=true"
        )
    with contextlib.suppress(Unreadable), reading():
        return open_recording(path, source)
    raise CheckFailed(check(path, **options))


def _drops_that_apply(recording: Recording, path: Path, view: Path) -> list[str]:
    """A remedy repeats the `drop` of its call, which may be meant for other recordings."""
    wanted = recording.source.drop
    stored = {key for file in view.glob("data/*/*.parquet") for key in pq.read_schema(file).names}
    stored.update(read_metadata(path).info.features)
    keys = [name for key in stored for name in recording.spellings(key)]
    own = [name for name in wanted if name in keys or fnmatch.filter(keys, name)]
    _say(*(f"The dataset has no {name} to drop." for name in wanted if name not in own))
    return own


def _guessed_range(view: Path, options: Options) -> dict[str, object]:
    """The default range must not cost a dataset in degrees all its episodes."""
    if "action_range" in options:
        return {}
    with looking_at(view, options) as project:
        verdict = project.verdict()
    outside = sum(finding.code == "action-out-of-range" for finding in verdict.findings)
    if 2 * outside <= len(verdict.sources[0].episodes):
        return {}
    reach = usual_reach(verdict)
    print(
        f"Most episodes exceed [-1, 1], so [{-reach:g}, {reach:g}] is guessed from them. "
        "The robot's own limits are not checked; give them with --action-range."
    )
    return {"action_range": (-reach, reach)}
