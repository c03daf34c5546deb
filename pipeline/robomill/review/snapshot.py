"""The catalog at one moment: what the list shows, and the way from a row to its episode."""

import shlex
import uuid
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from robomill.catalog.episode import Place, place_of
from robomill.catalog.identity import Identity
from robomill.catalog.segments import segment_id
from robomill.catalog.table import LeftOut
from robomill.catalog.verdict import Verdict
from robomill.core.digest import digest_of
from robomill.core.findings import Finding, listed
from robomill.core.layout import Layout
from robomill.core.runs import grouped
from robomill.core.settings.edits import Edit
from robomill.ingest.image_steps import ImageSteps
from robomill.ingest.records import EpisodeRecord
from robomill.ingest.shard import Shard
from robomill.report.entries import Entry, ReportedFinding, Wording
from robomill.report.images import misplaced
from robomill.report.text import extent
from robomill.report.write import has_report
from robomill.stages.finish import NOT_OF_A_VERSION
from robomill.stages.inputs import EDITS_FILE
from robomill.stages.project import Project
from robomill.store.manifest import Manifest, read_manifest

_NOT_LISTED = ["metadata", "episode_hash", "checksum"]
_MOST_GENERAL = 100


class Row(NamedTuple):
    key: str
    label: str
    edit_id: str | None
    shard: Shard  # Of its recording, without edits.
    record: EpisodeRecord
    recorded: EpisodeRecord  # Without edits.
    layout: Layout | None  # Likewise.
    findings: Sequence[Finding]
    left_out: LeftOut | None
    span: tuple[int, int]  # The recorded frames that it has without a cut of its own.

    steps: ImageSteps | None  # Its images are shown only through these.

    @property
    def look(self) -> str:
        """What else decides its images, besides its shard."""
        return digest_of(self.steps and [own for own in self.steps.transforms if own.image_step])

    @property
    def harm(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_harmful]


class Snapshot:
    def __init__(self, project: Project) -> None:
        verdict = project.verdict()
        self.generation = uuid.uuid4().hex
        self.catalog, self.table, self.wording = verdict.catalog, verdict.table, Wording.of(verdict)
        self.rows = _rows(verdict, project.inputs.edits)
        editable = (row for row in self.rows.values() if row.edit_id)
        self.by_edit_id = grouped(editable, lambda row: row.edit_id)
        manifest = read_manifest(project.workspace.manifest)
        self.loaded_edits = project.inputs.edit_effects
        self.built_edits = manifest.edits if manifest else {}
        self.is_curated = project.settings.curate is not None
        self.measures = [field.name for field in self.table.schema if _is_measure(field)]
        columns = self.table.drop_columns(_NOT_LISTED).to_pydict()
        columns["key"] = list(self.rows)
        columns["label"] = [row.label for row in self.rows.values()]
        columns["span"] = [row.span for row in self.rows.values()]
        about = {"generation": self.generation, "columns": columns, **self._summary(verdict)}
        # For the page.
        self.listing = to_json(about | _standing(project, manifest), inf_nan_mode="null")

    def _summary(self, verdict: Verdict) -> dict[str, Any]:
        schema, blocking = self.table.schema, set(verdict.blocking)
        places = {episode.place for episode in verdict.catalog.episodes}
        # What blocks stands above the list, also where the episodes' rows have it all.
        general = self.wording.entries(
            f for f in self.wording.findings if f in blocking or place_of(f) not in places
        )
        shards = [r.shard for source in verdict.sources for r in source.recordings.values()]
        looks = {key: row.look for key, row in self.rows.items() if _has_own_look(row)}
        return {
            "measures": self.measures,
            "fractional": [field.name for field in schema if pa.types.is_floating(field.type)],
            "severities": {f.code: f.kind.severity for r in self.rows.values() for f in r.findings},
            "blocking": Counter(finding.code for finding in verdict.blocking).most_common(),
            "general": list(map(_as_one_finding, general[:_MOST_GENERAL])),
            "more_general": len(general[_MOST_GENERAL:]),
            "is_curated": self.is_curated,
            # A browser keeps the thumbnails for as long as this stays.
            "look": digest_of([(s.files.path, s.home.name, s.folder.name) for s in shards], looks),
        }


def _has_own_look(row: Row) -> bool:
    own = row.steps.transforms[len(row.steps.source.transforms) :] if row.steps else None
    return own is None or any(step.image_step for step in own)


def _rows(verdict: Verdict, edits: Mapping[str, Edit]) -> dict[str, Row]:
    """By key, in the table's order. No shard holds the edit of a dropped or segmented episode."""
    aside = [f for f in verdict.catalog.all_findings if not verdict.catalog.counts(f)]
    errors_first = sorted(dict.fromkeys(verdict.findings + aside), key=lambda f: not f.is_error)
    findings = grouped(errors_first, place_of)
    rows: dict[str, Row] = {}
    catalog, parts = verdict.catalog, Counter[Place]()
    spans = {segment_id(n, s.frames): s.frames for n, e in edits.items() for s in e.segments or ()}
    recordings = {source.name: source.recordings for source in catalog.sources}
    unshown = {place for source in catalog.sources for place in misplaced(source)}
    for episode, identity in zip(catalog.episodes, catalog.known, strict=True):
        record, place, own = episode.record, episode.place, recordings[episode.source]
        # Copies share an id, and an episode that cannot be read has none.
        key = record.id if record.id and record.id not in rows else "/".join(map(str, place))
        key = key if key not in rows else f"{key}/{record.position}"
        is_alone = len(own) == 1 or episode.source == episode.recording
        label = f"{episode.source}{'' if is_alone else f'/{episode.recording}'} #{episode.number}"
        if episode.segment:
            parts[place[:3]] += 1
            label += f".{parts[place[:3]]}"
        shard, edit_id = own[episode.recording].shard, _edit_id(identity, edits)
        written = edits.get(edit_id or "")
        is_unbuilt = written and (written.drop or written.segments) and not episode.segment
        edit = written if is_unbuilt else episode.part.shard.edit
        rows[key] = Row(
            key,
            label,
            edit_id,
            shard,
            record,
            identity.recorded.record,
            identity.recorded.layout,
            findings.get(place, ()),
            catalog.left_out.get(place),
            spans.get(record.id or "", (0, record.recorded_length)),
            None if place in unshown else ImageSteps.of(shard.recipe, edit),
        )
    return rows


def _edit_id(identity: Identity, edits: Collection[str]) -> str | None:
    """An edit that was made under an earlier id is shown and changed there."""
    same = [name for name, length in identity.names.items() if length == identity.length]
    return next((name for name in (identity.id, *same) if name in edits), identity.id)


def _is_measure(field: pa.Field) -> bool:
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    return bool(is_number and field.name != "episode")


def _as_one_finding(entry: Entry) -> ReportedFinding:
    problem = f"{entry.first.problem} {extent(entry)}".strip()
    return replace(entry.first, problem=problem, remedy=entry.remedy, fixes=entry.fixes)


def _standing(project: Project, manifest: Manifest | None) -> dict[str, Any]:
    """How the output compares with what the page shows. Bare paths have an empty one."""
    path, edits = project.inputs.settings_file, project.inputs.edits_file
    if path:
        name, unbuilt = f"{path.parent.name}/{path.name}", _unbuilt(project, manifest)
        next_step = "Run `robomill run`." if project.verdict().passed else ""
    else:
        name, unbuilt = listed(project.settings.sources), f"Edits go to {edits}."
        next_step = f"To apply them, merge with `--set {shlex.quote(f'edits={edits}')}`."
        if edits == Path(EDITS_FILE).absolute():
            next_step = "`robomill merge` and `export` apply them in this folder."
    return {
        "name": name,
        "unbuilt": unbuilt,
        "next_step": next_step,
        "edits_file": str(edits),
        "has_report": has_report(project.workspace.report),
    }


def _unbuilt(project: Project, manifest: Manifest | None) -> str | None:
    if manifest is None:
        return "Nothing is built yet."
    built = {name: entry.fingerprint for name, entry in manifest.sources.items()}
    if built != {source.name: source.fingerprint for source in project.verdict().sources}:
        return "The recordings changed after the last build."
    now = project.settings.model_dump(mode="json", exclude=set(NOT_OF_A_VERSION))
    is_same = all(manifest.settings.get(key) == value for key, value in now.items())
    if not is_same or manifest.user_code != project.inputs.code_keys:
        return "The settings changed after the last build."
    if manifest.user_files != project.inputs.user_files:
        return "A file that your code reads changed after the last build."
    return None
