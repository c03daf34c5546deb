"""`robomill info`."""

import itertools
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.cli.direct import looking_at
from pipeline.errors import SettingsError
from pipeline.findings import errors_in, listed
from pipeline.report.document import finding_data
from pipeline.report.figures import source_figures
from pipeline.report.structure import action_bounds, general_lines, libero_lines, structure_of
from pipeline.report.text import finding_lines, printable
from pipeline.sources.episode import Episode
from pipeline.sources.hdf5.robomimic import RobomimicRecording
from pipeline.sources.selection import select
from pipeline.validation.source import SourceEpisode, SourceScan


def describe_path(
    path: Path, flags: Mapping[str, Any], filter_key: str | None, verbose: bool, as_json: bool
) -> int:
    with looking_at(path, flags) as verdict:
        scan = _filtered(verdict.scans[0], filter_key)
    figures = source_figures(scan)
    readable = [episode for episode in scan.episodes if episode.scanned.length]
    if filter_key:
        bounds = [bound for _, _, episode in _read(readable) for bound in action_bounds(episode)]
        figures |= {
            "action_min": min(bounds, default=None),
            "action_max": max(bounds, default=None),
        }
    figures["structure"] = [
        {
            "episode": source.number,
            "recording": source.recording,
            "frames": len(raw.rows),
            "keys": structure_of(raw),
            "not_read": list(dict.fromkeys(raw.unread)),
        }
        for source, raw, _ in _read(readable if verbose else readable[:1])
    ]
    if as_json:
        print(json.dumps(figures, indent=1))
    elif readable:
        with readable[0].batch.scan.open() as recording:
            lines = general_lines(figures)
            if isinstance(recording, RobomimicRecording) and len(scan.heads) == 1:
                lines = libero_lines(recording, figures, filter_key, verbose)
            print(printable("\n".join(lines)), flush=True)
    errors = errors_in(scan.findings)
    if any(finding.code == "action-out-of-range" for finding in errors):
        bounds_text = f"[{figures['action_min']}, {figures['action_max']}]"
        allowed = listed(map(list, scan.settings.action_range))
        print(f"Actions span {bounds_text}, outside the range {allowed}.", file=sys.stderr)
    for line in finding_lines([finding_data(finding) for finding in errors]):
        print(printable(line), file=sys.stderr)
    codes = {finding.code for finding in errors} - ({"setting-needed"} if readable else set())
    return 2 if "setting-wrong" in codes else int(bool(codes))


def _filtered(scan: SourceScan, filter_key: str | None) -> SourceScan:
    if filter_key is None or not any(episode.scanned.length for episode in scan.episodes):
        return scan
    chosen = [episode for episode in scan.episodes if filter_key in episode.scanned.splits]
    if not chosen:
        known = listed(source_figures(scan)["splits"])
        raise SettingsError(f"--filter_key: no episode is in '{filter_key}'. There are: {known}.")
    places = {episode.place[1:] for episode in chosen}
    findings = [f for f in scan.findings if f.episode is None or (f.recording, f.episode) in places]
    return replace(scan, episodes=chosen, findings=findings)


def _read(episodes: Sequence[SourceEpisode]) -> Iterator[tuple[SourceEpisode, Episode, Episode]]:
    """Yield each episode as it is stored, and with its keys chosen."""
    for _, group in itertools.groupby(episodes, lambda episode: episode.recording):
        members = list(group)
        with members[0].batch.scan.open() as recording:
            for member in members:
                raw = recording.read(member.scanned.position)
                yield member, raw, select(recording, raw)
