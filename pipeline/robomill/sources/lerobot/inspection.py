"""Faults that only a LeRobot dataset as a whole shows."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from robomill.core.episode import ACTION, STATE
from robomill.core.findings import Finding, Unreadable, listed
from robomill.sources.faults import reading
from robomill.sources.files import files_of
from robomill.sources.formats import exported_groups
from robomill.sources.lerobot.claims import REPAIRING, Claim, misplaced
from robomill.sources.lerobot.datafile import DataFile
from robomill.sources.lerobot.metadata import INFO, NO_FILE, Metadata
from robomill.sources.lerobot.scores import score_file, score_names
from robomill.sources.lerobot.staged import staged_folder
from robomill.sources.lerobot.stored_stats import read_stored_stats
from robomill.sources.lerobot.videos import first_frame, index_of
from robomill.sources.unread import IMAGE, kind_of, unread_findings


def numbering_faults(metadata: Metadata) -> Iterator[Finding]:
    numbers = [entry.number for entry in metadata.entries]
    for number, count in Counter(numbers).items():
        if count > 1:
            problem = f"The episode is listed {count} times."
            yield Finding("episode-repeated", problem, episode=number, fixes=(REPAIRING,))
    pairs = itertools.pairwise([-1, *numbers])
    gaps = [f"{a + 1}" if b - a == 2 else f"{a + 1} to {b - 1}" for a, b in pairs if b - a > 1]
    if gaps:
        problem = f"There is no episode {listed(gaps)}, and LeRobot finds episodes by position."
        yield Finding("episode-gap", problem, "Train on robomill's output, which is renumbered.")
    info = metadata.info
    totals = {
        "total_episodes": (info.total_episodes, len(numbers)),
        "total_frames": (info.total_frames, sum(entry.length for entry in metadata.entries)),
        "total_tasks": (info.total_tasks, len(metadata.tasks)),
    }
    for key, (stated, found) in totals.items():
        if stated is not None and stated != found:
            problem = f"info.json says {key} is {stated}; it is {found}."
            yield Finding("totals-wrong", problem, file=INFO, fixes=(REPAIRING,))


def data_faults(metadata: Metadata) -> Iterator[Finding]:
    """Go through every data file, as LeRobot does, listed or not."""
    findings: list[Finding] = []
    stats = read_stored_stats(metadata.root, [ACTION, STATE], findings)
    homes = {entry.number: entry.data_file for entry in metadata.entries}
    named = set(homes.values())
    for name in metadata.files_on_disk(None):
        try:
            with reading(), DataFile(metadata.root, name) as file:
                for number in (file.episodes or {}).keys() - homes.keys():
                    problem = "The episode has rows, but the list of episodes lacks it."
                    fault = Finding("episode-unlisted", problem, fixes=(REPAIRING,))
                    findings.append(replace(fault, episode=number, file=name))
                if name not in named and homes.keys() & (file.episodes or {}).keys():
                    problem = "No episode names this file, but LeRobot would load its rows too."
                    remedy = "Move it away. robomill does not read it."
                    findings.append(Finding("metadata-differs", problem, remedy, file=name))
                for stored in stats:
                    for values in file.numbers(stored.key):
                        stored.add(values.reshape(len(values), -1))
        except Unreadable as error:
            stats = []  # They cannot be judged on part of the rows.
            if name not in named:  # Else its episodes say so.
                findings.append(error.finding)
    yield from findings
    for stored in stats:
        yield from stored.findings()


def unread_data(metadata: Metadata, skipped_cameras: Collection[str]) -> list[Finding]:
    """Name the files that no episode uses. Those of `meta` get notes, and data files faults."""
    used = {"windows.parquet", *metadata.files_on_disk(None)}
    used.update(map(score_file, score_names(metadata.root)))
    for entry in metadata.entries:
        named = [entry.data_file, *(span.file for span in entry.spans.values())]
        used.update(map(os.path.normpath, named))
    for camera in skipped_cameras:
        used.update(metadata.files_on_disk(camera))
    staged = {staged_folder(metadata, key, e) for e in metadata.entries for key in e.spans}
    images = metadata.info.keys_of("image")  # Their cells may name files.
    apart = ("meta", "valid") if exported_groups(metadata.root) else ("meta",)
    unread = []
    for name, path in files_of(metadata.root, follow_links=True):
        parts = name.split("/")
        if name in used or parts[0] in apart or any(part.startswith(".") for part in parts):
            continue
        kind = None if os.path.dirname(name) in staged else kind_of(name, path)
        if kind and not (kind == IMAGE and any(key in name for key in images)):
            unread.append((name, kind))
    return unread_findings(unread)


def claims_on(metadata: Metadata, camera: str) -> tuple[list[Claim], dict[str, int]]:
    """Return what each episode claims of a camera, and the frame count of each readable file."""
    by_file: dict[str, list[int]] = {file: [] for file in metadata.files_on_disk(camera)}
    for position, entry in enumerate(metadata.entries):
        if not staged_folder(metadata, camera, entry):
            by_file.setdefault(entry.spans[camera].file, []).append(position)
    claims, frames, fps = {}, {}, metadata.info.fps
    for file, positions in by_file.items():
        index, keys = None, set()
        with contextlib.suppress(Unreadable):
            index = index_of(metadata.root, file)
            frames[file], keys = index.frame_count, set(index.key_frames.tolist())
        for at in positions:
            entry = metadata.entries[at]
            span = entry.spans[camera]
            first = first_frame(index, span, fps) if index else 0
            spanned = max(span.frame_count(fps) or 0, 0) or entry.length
            claims[at] = Claim(entry.number, file, first, entry.length, spanned, first in keys)
    return [claims[at] for at in sorted(claims)], frames


def sharing_faults(metadata: Metadata, camera: str) -> Iterator[Finding]:
    claims, frames = claims_on(metadata, camera)
    claims = [claim for claim in claims if claim.length > 0 and claim.file != NO_FILE]
    for finding in misplaced(claims, frames):
        yield replace(finding, feature=camera)
