"""Find the episodes that the edits file means, and say so where a decision means none."""

import difflib
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from robomill.catalog.episode import Place
from robomill.catalog.identity import Identity, short_name
from robomill.catalog.segments import segment_id, segment_ids, segment_of
from robomill.catalog.source import IngestedSource
from robomill.catalog.table import Catalog, Marks
from robomill.core.digest import digest_of
from robomill.core.findings import Finding, listed
from robomill.core.fixes import ExtendOption, fix
from robomill.core.runs import grouped
from robomill.core.settings.edits import EarlierSegment, Edit
from robomill.sources.lineage import SAME_FRAMES, FrameMap

_MOST_HINTS = 20

Fields = dict[str, Any]  # Those of an `Edit`, as they are gathered.
_AS_SEGMENT = "as segment"  # Among them, what must wait until all names of the take have spoken.


class _Cut(NamedTuple):
    """A segment: as the file gives it under a name, and where that is in the episode."""

    name: str
    given: Sequence[int]
    map: FrameMap
    frames: Sequence[int]
    said: Fields


@dataclass
class PlacedEdits:
    known: list[Identity] = field(default_factory=list)  # Each take is followed by its segments.
    by_place: dict[Place, Edit] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # Names, as the file has them.
    kept: set[Place] = field(default_factory=set)  # By `drop: false`.
    segmented: list[Place] = field(default_factory=list)
    segment_ids: set[str] = field(default_factory=set)  # Also of those whose take is left out.
    marks: dict[Place, Marks] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def decisions_in(edits: Mapping[str, Edit]) -> Iterator[str]:
    """What an output must remember, so that it can be read again with the same edits."""
    for name, edit in edits.items():
        if _decisions(edit):
            yield name
        if edit.transforms:
            yield _marks(name, edit)[-1]


def _decisions(edit: Edit) -> list[str]:
    """The verbs for what it says without which the output would hold wrong data."""
    given = edit.drop, edit.frames, edit.segments, edit.transforms, edit.labels
    return list(itertools.compress(("drops", "cuts", "splits", "transforms", "labels"), given))


def _marks(name: str, edit: Edit) -> list[str]:
    """For each number of its steps, from none to all: what says that so many have run."""
    steps = edit.effect["transforms"]
    return [f"{short_name(name)}:{digest_of(steps[:n])[:16]}" for n in range(len(steps) + 1)]


def place_edits(
    edits: Mapping[str, Edit], known: Sequence[Identity], sources: Sequence[IngestedSource]
) -> PlacedEdits:
    if not edits:
        return PlacedEdits(list(known))
    placing = _Placing(edits, known, sources)
    for identity in known:
        placing.add(identity, {}, [])
    return placing.placed


class _Placing:
    def __init__(
        self,
        edits: Mapping[str, Edit],
        known: Sequence[Identity],
        sources: Sequence[IngestedSource],
    ) -> None:
        self.placed = PlacedEdits(segment_ids=segment_ids(edits))
        self._edits, self._wanted = edits, grouped(edits, short_name)
        self._recordings = {source.name: source.recordings for source in sources}
        self._ids = {identity.id or "" for identity in known}

    def add(self, identity: Identity, of_take: Fields, findings: list[Finding]) -> None:
        """A segment starts from what is said of its take, and shares the findings about that."""
        placed, place, fields = self.placed, identity.recorded.place, dict(of_take)
        placed.known.append(identity)
        steps = fields.pop("transforms", ())
        findings = [*map(identity.recorded.placed, findings), *self._gather(identity, fields)]
        if not fields:
            placed.findings += findings
            return
        fields |= {"transforms": (*steps, *fields.get("transforms", ()))} if steps else {}
        placed.marks[place] = Marks(fields.get("reviewed", False), fields.get("tags", ()))
        placed.kept |= {place} if fields.get("drop") is False else set()
        cuts = fields.pop("segments", ())
        end = max((cut.frames[1] for cut in cuts), default=0)
        segments = [(segment_of(identity, *cut[:4]), _within(fields, cut, end)) for cut in cuts]
        placed.segment_ids.update(n for own, _ in segments for n in (str(own.id), *own.ancestors))
        is_dropped = fields.get("drop") or _is_empty(fields)
        segments = [] if is_dropped else [pair for pair in segments if not _is_empty(pair[1])]
        if segments:
            placed.segmented.append(place)
            findings += _unused_paraphrases(identity, fields, [own for _, own in segments])
        elif fields.get("drop") or not (is_dropped or cuts):
            placed.findings += findings
        else:  # Its cuts leave nothing, perhaps by the very mistake that was found.
            placed.findings += [replace(finding, episode=None) for finding in findings]
        own = {key: fields[key] for key in fields.keys() - {"drop", "reviewed"}}
        if is_dropped or cuts:
            # A segment is still listed and shown, so it keeps its frames and what masks them.
            shown = of_take | {"transforms": fields.get("transforms")} if identity.take else {}
            own = shown | {"drop": True}
        if own:
            placed.by_place[place] = (EarlierSegment if "is_earlier" in own else Edit)(**own)
        for segment, inherited in segments:
            self.add(segment, inherited, findings)

    def _gather(self, identity: Identity, fields: Fields) -> Iterator[Finding]:
        """Add what the file says under each of its names to `fields`."""
        edits, wanted, recorded = self._edits, self._wanted, identity.recorded
        names, extent = identity.answers_to(wanted, self._ids), fields.get("frames")
        if len(names) > 1 and identity.is_joined:
            yield from _disagreements({n: edits[wanted[n][-1]].effect for n in names}, identity)
        for short, frames in names.items():
            self.placed.used.update(wanted[short])
            if short in self.placed.segment_ids or short not in identity.ancestors:
                _overrule(fields, fields.pop(_AS_SEGMENT, {}))
            for name in wanted[short]:
                yield from _out_of_reach(name, edits[name], frames, identity, extent)
                yield from _add(fields, name, edits[name], frames, identity)
                yield from _add_segments(fields, name, edits[name], frames, identity)
                if edits[name].transforms is not None:
                    done = self._recordings[recorded.source][recorded.recording].lineage.decided
                    yield from _add_steps(fields, name, edits[name], done, identity)
        _overrule(fields, fields.pop(_AS_SEGMENT, {}))


def _disagreements(effects: Mapping[str, Fields], take: Identity) -> Iterator[Finding]:
    """The parts of a split log were once episodes, and none overrules another."""
    for key in ("task", "success"):
        given = {name: own[key] for name, own in effects.items() if key in own}
        if len(set(given.values())) > 1 and take.id not in given:
            problem = f"The edits of {listed(given)}, now parts of this take, differ in `{key}`."
            yield take.recorded.finding("edit-unmatched", problem, f"Give one under {take.id}.")


def _out_of_reach(
    name: str, edit: Edit, frames: FrameMap, identity: Identity, extent: Sequence[int] | None
) -> Iterator[Finding]:
    """What robomill made the episode from may be longer. `extent` is that of a segment."""
    if frames != SAME_FRAMES or (short_name(name) in identity.ancestors and not identity.take):
        return
    first, stop = extent or (0, identity.length)
    for stretch in [*edit.stretches, *([edit.frames] if extent and edit.frames else [])]:
        if stretch[1] > identity.length or stretch[0] >= stop or stretch[1] <= first:
            problem = f"The edit of {name} names frames {list(stretch)}, of [{first}, {stop}]."
            remedy = "Correct them in the edits file. Frames count as recorded."
            yield identity.recorded.finding("setting-wrong", problem, remedy)


def _mapped(stretch: Sequence[int], frames: FrameMap, identity: Identity) -> list[int]:
    first, step = frames or (0, 1)
    return [min(max(math.ceil((end - first) / step - 1e-6), 0), identity.length) for end in stretch]


def _misplaced(name: str, what: str, identity: Identity) -> Finding:
    cause = "This episode is the same, with another start or rate"
    remedy = f"Give it under its id, {identity.id}, and take it away under {name}."
    if identity.is_joined and identity.names.get(short_name(name)) == 0:
        cause = "That was one file of a split log, whose files are now joined into this episode"
        remedy += " Count the frames from the start of the whole log, as `robomill review` does."
    problem = f"The edits file gives {name} {what}. {cause}, so that cannot be placed in it."
    return identity.recorded.finding("edit-unmatched", problem, remedy)


def _add(
    fields: Fields, name: str, edit: Edit, frames: FrameMap, identity: Identity
) -> Iterator[Finding]:
    """Later names overrule earlier ones, but only its own id takes a drop back. Cuts add up."""
    own, is_own = edit.effect, short_name(name) == identity.id
    if not (is_own or edit.drop or "drop" not in fields):
        own.pop("drop", None)
    cut = own.pop("frames", None)
    for key in ("transforms", "segments"):
        own.pop(key, None)
    if frames is None and (edit.subtasks or any((edit.labels or {}).values())):
        yield _misplaced(name, "subtasks or labels", identity)
    if edit.subtasks:
        moved = ((_mapped(s.frames, frames, identity), s.text) for s in edit.subtasks)
        own["subtasks"] = [{"frames": at, "text": text} for at, text in moved if at[0] < at[1]]
    if edit.labels:
        own["labels"] = dict(fields.get("labels", {}))
        for label, stretches in edit.labels.items():
            each = (_mapped(stretch, frames, identity) for stretch in stretches)
            own["labels"][label] = [at for at in each if at[0] < at[1]]
    if "tags" in own:
        own["tags"] = list(dict.fromkeys([*fields.get("tags", ()), *own["tags"]]))
    _overrule(fields, own)
    if cut and not is_own:
        if frames is None and cut[1] - cut[0] != identity.length:  # Else it has been cut so.
            yield _misplaced(name, "a cut", identity)
        cut = _mapped(cut, frames or (cut[0], 1), identity)
        cut = None if cut == [0, identity.length] else cut
    if cut:
        _narrow(fields, cut)


def _overrule(fields: Fields, later: Fields) -> None:
    if later.get("task") not in (None, fields.get("task")):
        fields.pop("paraphrases", None)  # They were of the earlier task.
    fields |= later


def _narrow(fields: Fields, cut: Sequence[int]) -> None:
    before = fields.get("frames", cut)
    fields["frames"] = [max(cut[0], before[0]), min(cut[1], before[1])]


def _is_empty(fields: Fields) -> bool:
    first, stop = fields.get("frames", (0, 1))
    return bool(first >= stop)


def _add_segments(
    fields: Fields, name: str, edit: Edit, frames: FrameMap, identity: Identity
) -> Iterator[Finding]:
    """In robomill's own output, the episode may be one of the segments already."""
    segments = sorted(edit.segments or (), key=lambda segment: segment.frames)
    tasks = {segment.task for segment in segments}
    cuts = []
    for segment in segments:
        said = segment.model_dump(mode="json", exclude={"frames"}, exclude_none=True)
        if len(tasks) == 1 and "paraphrases" in fields:
            said = {"paraphrases": fields["paraphrases"]} | said
        if segment_id(name, segment.frames) in identity.ancestors:
            fields[_AS_SEGMENT] = fields.get(_AS_SEGMENT, {}) | said
            return
        if "paraphrases" in fields and (segment.task,) == identity.recorded.record.tasks:
            said = said if "task" in fields else {"paraphrases": fields["paraphrases"]} | said
        stretch = _mapped(segment.frames, frames, identity)
        cuts.append(_Cut(name, segment.frames, frames, stretch, said))
    earlier = [cut.frames for cut in fields.get("segments", cuts)]
    if cuts and frames is None:
        yield _misplaced(name, "segments", identity)
    elif cuts and earlier != [cut.frames for cut in cuts]:
        problem = f"The edits file gives this episode other segments under {name} than before it."
        yield identity.recorded.finding("edit-unmatched", problem, "Give them under one name.")
    elif cuts:
        fields["segments"] = cuts


def _within(of_take: Fields, cut: _Cut, end: int) -> Fields:
    """`end` is where the take's last segment stops."""
    fields: Fields = of_take | ({"is_earlier": True} if cut.frames[1] < end else {})
    _overrule(fields, cut.said)
    _narrow(fields, cut.frames)
    # Only what lies in it, so that a change elsewhere in the take does not make it anew.
    first, stop = fields["frames"]
    if subtasks := fields.get("subtasks"):
        fields["subtasks"] = [
            s for s in subtasks if first < s["frames"][1] and s["frames"][0] < stop
        ]
    return fields


def _unused_paraphrases(
    take: Identity, fields: Fields, segments: Sequence[Fields]
) -> Iterator[Finding]:
    given = fields.get("paraphrases")
    if given and all(own.get("paraphrases") != given for own in segments):
        problem = f"The `paraphrases` of {take.id} are of a task that none of its segments has."
        yield take.recorded.finding("edit-unused", problem, "Give them inside a segment.")


def _add_steps(
    fields: Fields, name: str, edit: Edit, done: Collection[str], identity: Identity
) -> Iterator[Finding]:
    """Steps must not run twice, nor on values that were read in another way."""
    record, marks, prefix = identity.recorded.record, _marks(name, edit), f"{short_name(name)}:"
    done = {own for own in done if own.startswith(prefix)} if record.earlier_id else set()
    if marks[-1] in done:
        return
    if short_name(name) in identity.other_ids and edit.transforms:
        problem = (
            f"The edits file transforms {name}. This episode is the same, but its values have "
            "changed since it had that id, so the steps may not fit."
        )
        remedy = f"Give them under its id, {identity.id}, and take them away under {name}."
        yield identity.recorded.finding("edit-unmatched", problem, remedy)
    elif edit.transforms and done.difference(marks):
        problem = f"The `transforms` of {name} were others when robomill wrote this episode."
        remedy = "Read its recording instead, or put the new steps after those that it has had."
        yield identity.recorded.finding("edit-unmatched", problem, remedy)
    else:
        ran = max((count for count, mark in enumerate(marks) if mark in done), default=0)
        steps = (edit.transforms or ())[ran:]
        lost = [step for step in fields.get("transforms", ()) if step not in steps]
        if any(step.image_step for step in lost):
            problem = f"The `transforms` of {name} would replace those that change its images."
            remedy = f"Give all steps under one name, {identity.id}."
            yield identity.recorded.finding("edit-unmatched", problem, remedy)
        fields["transforms"] = steps


def _answers(new: Edit | None, old: Edit) -> bool:
    """A mere tag, say, does not tell whether the old decision is meant for this episode."""
    return new is not None and (new.drop is not None or {*_decisions(old)} <= {*_decisions(new)})


def unmatched_edits(
    catalog: Catalog, edits: Mapping[str, Edit], placed: PlacedEdits, gone: Sequence[str]
) -> Iterator[Finding]:
    """Call once the drops and exclusions are in the catalog."""
    unused = [name for name in edits if name not in placed.used]
    if not unused:
        return
    settled = {*map(short_name, [*gone, *catalog.decided_before]), *placed.segment_ids}
    missing = {name: own for own in catalog.missing for name in own.names}
    kept = {own.id or "" for own in catalog.known if not catalog.is_set_aside(own.recorded.place)}
    unedited = kept - edits.keys()
    for rank, name in enumerate(name for name in unused if short_name(name) not in settled):
        edit, remembered = edits[name], missing.get(short_name(name))
        what, *_ = _decisions(edit) or ["names"]
        if remembered is None:
            problem = f"The edits file {what} {name}, and no episode is known by that name."
            near = rank < _MOST_HINTS and difflib.get_close_matches(name[:16], unedited, 1, 0.8)
            remedy = f"Did you mean {near[0]}?" if near else "`robomill episodes` lists the ids."
        elif suspects := [
            id_
            for id_ in remembered.suspects or ()
            if id_ in kept and not _answers(edits.get(id_), edit)
        ]:
            problem = (
                f"The edits file {what} {name}, which was {remembered.label}. No episode is "
                f"sure to be that one now, but {listed(suspects, 4)} may be."
            )
            remedy = "If so, make the same edit under the new id."
        else:
            continue
        is_gone = ExtendOption("gone_episodes", [name], "project")
        fixes = (fix("If it is in none of the sources, say so", is_gone),)
        code = "edit-unused" if what == "names" else "edit-unmatched"
        yield Finding(code, problem, remedy, source=catalog.sources[0].name, fixes=fixes)
