"""Load and save a project's history of its episodes, and put what counts of it in the manifest."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from robomill.catalog.exclusions import scopes_of
from robomill.catalog.history import History, Pins
from robomill.catalog.identity import Extent, Identity, reading_of, short_name
from robomill.catalog.verdict import Verdict
from robomill.core.digest import digest_of
from robomill.core.sides import TRAIN
from robomill.ingest.identity import motion_of
from robomill.stages.inputs import Inputs
from robomill.store.digests import digest_alone
from robomill.store.manifest import Followed, read_manifest
from robomill.store.records import load
from robomill.store.versions import folder_of, list_versions
from robomill.store.workspace import Workspace

_DECIDE_A_LOGS_START = ("state", "action", "cameras", "keep", "drop", "fps", "clock")


def _file(workspace: Workspace) -> Path:
    return workspace.state / "history.parquet"


def recall(inputs: Inputs) -> History | None:
    if inputs.manifest:
        followed = inputs.manifest.followed
        return History.of(_rows_of_version(followed), followed.pins) if followed else None
    return History.read(_file(inputs.workspace)) if _file(inputs.workspace).exists() else None


def first_history(inputs: Inputs, known: Sequence[Identity]) -> History:
    """Releases up to 0.2 kept none, and drew each episode's split by its present id."""
    if inputs.manifest:
        return History.of(({"id": own.id, "origin": own.id, "since": 0} for own in known), {})
    return History.of(_rows_of_catalog(inputs.workspace, known), _positions(inputs))


def remember(inputs: Inputs, verdict: Verdict) -> None:
    """An episode keeps the split that it had in the first run that passed."""
    catalog = verdict.catalog
    run = 1 + max((own.since or 0 for own in catalog.known), default=0)
    path, since = _file(inputs.workspace), run if verdict.passed else None
    recorded = [own for own in catalog.known if not own.take]  # Segments follow from the edits.
    pins = dict(catalog.pins)
    for name, earlier in () if verdict.passed else catalog.earlier_pins.items():
        if earlier:  # An entry may be lacking by the very mistake that stopped the run.
            pins[name] = earlier | pins.get(name, {})
    catalog.history.write(path, catalog.sources, recorded, catalog.missing, pins, since)


def followed_in(inputs: Inputs, verdict: Verdict) -> Followed:
    """What it takes, besides the recordings, to make the same decisions again."""
    scopes = map(scopes_of, inputs.settings.sources.values())
    entries = [str(entry) for own in scopes for entries in own.values() for entry in entries]
    used, catalog = set(map(short_name, [*inputs.edits, *entries])), verdict.catalog
    pins = {name: own for name, own in catalog.pins.items() if name in inputs.settings.sources}
    followed = Followed(pins=pins)
    for own in (own for own in catalog.known if own.id and not own.take):
        id_ = str(own.id)
        if own.names:
            followed.names[id_] = dict(own.names)
        if hashes := {name: length for name, length in own.hashes.items() if name in used}:
            followed.hashes[id_] = hashes
        if verdict.takes[id_] != id_ or own.origin != id_ or own.ancestors:
            followed.takes[id_] = verdict.takes[id_]
    return followed


def _rows_of_version(followed: Followed) -> Iterator[dict[str, Any]]:
    for id_ in {**followed.names, **followed.hashes, **followed.takes}:
        names, hashes = (json.dumps(own.get(id_, {})) for own in (followed.names, followed.hashes))
        origin = followed.takes.get(id_)
        yield {"id": id_, "names": names, "hashes": hashes, "origin": origin, "since": 0}


def _rows_of_catalog(workspace: Workspace, known: Sequence[Identity]) -> Iterator[dict[str, Any]]:
    """The newest version says what the project had seen."""
    versions = list_versions(workspace)
    built = Workspace(folder_of(workspace, versions[-1])) if versions else workspace
    manifest = read_manifest(built.manifest)
    if manifest is None or not built.catalog.exists():
        return
    present = {own.recorded.place: own for own in known}
    columns = ["id", "source", "recording", "episode", "episode_hash", "side"]
    rows = pq.read_table(built.catalog, columns=columns).to_pylist()
    parts = {(own.recorded.source, name): part for own in known for name, part in _parts(own)}
    sides = {(row["source"], row["recording"]): row["side"] for row in rows}
    trained = {own.spot for key, (own, _) in parts.items() if sides.get(key) == TRAIN.name}
    for row in rows:
        source, recording, number = place = row["source"], row["recording"], row["episode"]
        content, now = manifest.sources[source].recordings[recording], present.get(place)
        spot = now.spot if now and now.spot.startswith(content) else None
        if (source, recording) in parts:
            now, file = parts[source, recording]
            spot = now.spot if digest_alone(file) == content else None
        shown = motion_of(row["episode_hash"] or "")
        hashes = json.dumps({shown: 0}) if shown not in ("", row["id"]) else None
        if row["id"]:
            reading = reading_of(manifest.settings["sources"][source])
            row |= {"number": number, "spot": spot, "hashes": hashes, "reading": reading}
            if now and now.id != row["id"]:
                extent = _extent_then(now, manifest.settings["sources"][source])
                row["names"] = json.dumps({row["id"]: extent})
            # A take must not validate if one of its parts has been trained on.
            gives_way = spot in trained and row["side"] != TRAIN.name
            yield row | {"origin": None if gives_way else row["id"], "since": 0}


def _parts(own: Identity) -> Iterator[tuple[str, tuple[Identity, Path]]]:
    """Release 0.2 took each file of a split log for an episode."""
    shard = own.recorded.part.shard
    if len(files := list(shard.files.parts().items())) > 1:
        joined = files if shard.recipe.source.join_parts else files[:1]
        yield from ((name, (own, path)) for name, path in joined)


def _extent_then(now: Identity, settings: Mapping[str, Any]) -> Extent:
    """A log's first frame depends on its rate, its clock and the topics that are read.

    A length of 0 fits no episode, so that a cut which cannot be placed stops the run.
    """
    record, source = now.recorded.record, now.recorded.part.shard.recipe.source
    if record.id and record.frames_gained is None:
        return now.length
    present = source.model_dump(mode="json")
    is_read_alike = all(settings.get(key) == present[key] for key in _DECIDE_A_LOGS_START)
    if not (record.id and is_read_alike) or source.samples_per_frame or now.is_joined:
        return 0
    return [now.length, record.frames_gained] if record.frames_gained else now.length


def _positions(inputs: Inputs) -> Pins:
    """What the numbers in `exclude_episodes` meant to release 0.2."""
    pins: Pins = {}
    for name in inputs.settings.sources:
        hits = load(inputs.workspace.state / "positions" / f"{digest_of(name)}.json", dict) or {}
        pins[name] = {key: [hit["id"]] if hit["id"] else [] for key, hit in hits.items()}
    return {name: own for name, own in pins.items() if own}
