"""Apply `exclude_episodes`: numbers, ranges, ids and the names of files.

A number or a name is pinned to the episodes that it meant at first, and then follows those.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath

from robomill.catalog.identity import Identity, short_name
from robomill.catalog.source import IngestedSource
from robomill.catalog.table import Catalog
from robomill.core.findings import Finding, listed
from robomill.core.fixes import Fix, SetOption, fix
from robomill.core.settings import Source

_KEY = "exclude_episodes"
_REASON = f"`{_KEY}` lists it"

_Entry = int | str


def scopes_of(settings: Source) -> Mapping[str, Sequence[_Entry]]:
    """The entries by the recording that they are for. "" stands for the whole source."""
    given = settings.exclude_episodes
    return given if isinstance(given, dict) else {"": given}


def exclude(
    catalog: Catalog, source: IngestedSource, gone: Collection[str], sources: Collection[str]
) -> None:
    """`sources` are all that the settings name, also those that the catalog lacks."""
    before = catalog.pins.pop(source.name, {}) or _pins_before_renaming(catalog, source, sources)
    catalog.earlier_pins[source.name] = before
    if source.settings.exclude_episodes:
        exclusions = _Exclusions(catalog, source, dict(before), gone)
        for scope, entries in scopes_of(source.settings).items():
            for entry in entries:
                exclusions.add(scope, entry)
        catalog.pins[source.name] = exclusions.pins if source.recordings else before


def _pins_before_renaming(
    catalog: Catalog, source: IngestedSource, sources: Collection[str]
) -> dict[str, list[str]]:
    """Take those of a source that the settings no longer name, if they mean this one's episodes."""
    if not source.settings.exclude_episodes and catalog.history.has_seen(source.name):
        return {}
    for name, pins in catalog.history.pins.items():
        pinned = {id_ for ids in pins.values() for id_ in ids}
        known = (own for own in catalog.known if own.recorded.source == source.name)
        if name not in sources and any(own.answers_to(pinned, ()) for own in known):
            catalog.pins.pop(name, None)
            return pins
    return {}


class _Exclusions:
    def __init__(
        self,
        catalog: Catalog,
        source: IngestedSource,
        before: dict[str, list[str]],
        gone: Collection[str],
    ) -> None:
        self._catalog, self._source, self._before = catalog, source, before
        self.pins: dict[str, list[str]] = {}
        self._missing = {name: own for own in catalog.missing for name in own.names}
        self._gone = {*map(short_name, gone)}
        known = [own for own in catalog.known if own.recorded.source == source.name]
        self._known = [own for own in known if not own.take]  # Numbers and files mean whole takes.
        # By number, the recordings that have such an episode. Some are known only from a finding.
        self._holders: dict[int, dict[str, Identity | None]] = {}
        for finding in source.findings:
            if finding.recording and finding.episode is not None:
                self._holders.setdefault(finding.episode, {})[finding.recording] = None
        self._by_name: dict[str, list[Identity]] = {}
        self._elsewhere = {
            name: own
            for own in (catalog.known if before else ())
            if own.recorded.source != source.name
            for name in (own.id, *own.names)
        }
        ids = {own.id or "" for own in catalog.known}
        for own in self._known:
            self._holders.setdefault(own.recorded.number, {})[own.recorded.recording] = own
        for own in known:
            hashes = (name for name in own.hashes if name not in ids)
            for name in {own.id or "", *own.other_ids, *hashes}:
                self._by_name.setdefault(name, []).append(own)

    def add(self, scope: str, entry: _Entry) -> None:
        within = set(self._named(scope) if scope else ())
        if not within and scope in ("", self._source.name):
            within = set(self._source.recordings)
        if len(within) == 1:
            self._adopt_numbers(scope, within)
        if isinstance(entry, int):
            is_found = self._add_numbers(scope, entry, within, range(entry, entry + 1))
        elif not scope and ((names := self._named(entry)) or f"/{entry}" in self._before):
            is_found = self._add_recording(entry, names)
        elif span := re.fullmatch(r"(\d{1,15}) ?- ?(\d{1,15})", entry):
            numbers = range(int(span[1]), int(span[2]) + 1)
            is_found = self._add_numbers(scope, entry, within, numbers)
        else:
            is_found = self._add_id(scope, entry, within)
        if not is_found and self._holders:
            what = f"episode {entry}" if isinstance(entry, int) else f"episode or file '{entry}'"
            problem = f"`{_KEY}`: {scope or 'the source'} has no {what}."
            present = f"{min(self._holders)} to {max(self._holders)}"
            remedy = f"There are {present}, in {listed(self._source.recordings)}."
            finding = Finding("setting-wrong", problem, remedy, source=self._source.name)
            self._catalog.unknown_names[self._source.name][problem] = finding

    def _adopt_numbers(self, scope: str, within: Collection[str]) -> None:
        """Those that were listed for this recording under another name, or under none."""
        for key, ids in list(self._before.items()):
            old, _, number = key.rpartition(":")
            is_left = number.isdecimal() and old not in scopes_of(self._source.settings)
            found = (own for id_ in ids for own in self._by_name.get(id_, ()))
            if is_left and any(own.recorded.recording in within for own in found):
                self._before.setdefault(f"{scope}:{number}", ids)

    def _named(self, wanted: str) -> list[str]:
        """A name may leave out leading folders and the file's ending, while it stays distinct."""
        recordings = self._source.recordings
        paths = {name: PurePath(r.shard.files.path) for name, r in recordings.items()}
        paths |= {f.file: PurePath(f.file) for f in self._source.files.findings if f.file}
        if wanted in paths:
            return [wanted]
        parts = PurePath(wanted).parts
        return [
            name
            for name, path in paths.items()
            if parts in (path.parts[-len(parts) :], (*path.parent.parts, path.stem)[-len(parts) :])
        ]

    def _add_id(self, scope: str, entry: str, within: Collection[str]) -> bool:
        name = short_name(entry)
        meant = self._by_name.get(name, [])
        # A copy in another recording stays, but the episode itself is followed there.
        self._leave_out([own for own in meant if own.recorded.recording in within] or meant)
        if not meant and name in self._missing and name not in self._gone:
            self._ask_about_suspects(scope, entry, [name])
        return bool(meant) or name in self._missing or name in self._gone

    def _add_recording(self, entry: str, names: list[str]) -> bool:
        if len(names) > 1:
            which = self._instead("Say which", "", entry, names[:1])
            self._tell("setting-wrong", f"'{entry}' fits {listed(names)}.", which)
            return True
        inside = [own for own in self._known if own.recorded.recording in names]
        pinned = self._before.get(f"/{entry}", [])
        meant = self._follow(entry, pinned, inside)
        if not pinned or any(own.recorded.recording in names for own in meant):
            meant += inside  # Also what was recorded into it since.
        elif not meant:
            meant = [own for own in inside if own.is_new or not own.id]
        self.pins[f"/{entry}"] = sorted((Counter(pinned) | Counter(self._pin(meant))).elements())
        self._leave_out(meant)
        if {id(own) for own in meant} == set(map(id, inside)):
            for name in names:
                self._catalog.leave_out([(self._source.name, name, None)], "excluded", _REASON)
        else:
            self._tell_of_shift("", entry, f"'{entry}'", meant)
        return True

    def _add_numbers(
        self, scope: str, entry: _Entry, within: Collection[str], wanted: range
    ) -> bool:
        keys = (key.rpartition(":") for key in self._before)
        pinned = {int(number) for own, _, number in keys if own == scope and number.isdecimal()}
        meant: list[Identity] = []
        is_found = is_shifted = False
        for number in sorted(n for n in {*self._holders, *pinned} if n in wanted):
            holders = {n: own for n, own in self._holders.get(number, {}).items() if n in within}
            is_found |= bool(holders) or number in pinned
            if number in pinned:
                own = self._add_pinned(scope, entry, number, holders)
                is_shifted |= not any(one.recorded.number == number for one in own)
            else:
                own = self._add_number(scope, entry, number, holders)
            meant += own
        infos = (self._source.recordings[own.recorded.recording].info for own in meant)
        if is_shifted:
            self._tell_of_shift(scope, entry, f"number {entry}", meant)
        elif any(info.numbers_are_places or not info.numbered for info in infos):
            problem = f"{entry} is only a position, which shifts when data is added."
            self._tell("excluded-by-position", problem, self._by_id(scope, entry, meant))
        return is_found

    def _add_pinned(
        self, scope: str, entry: _Entry, number: int, holders: dict[str, Identity | None]
    ) -> list[Identity]:
        here = list(filter(None, holders.values()))
        pinned = self.pins[f"{scope}:{number}"] = self._before[f"{scope}:{number}"]
        if pinned:
            meant = self._follow(entry, pinned, here)
        else:  # It could not be read. If it can now, it is the one that was not seen before.
            meant = [own for own in here if own.is_new or not own.id]
            self.pins[f"{scope}:{number}"] = self._pin(meant)
            unlisted = (name for name, own in holders.items() if own is None)
            places = [(self._source.name, name, number) for name in unlisted]
            self._catalog.leave_out(places, "excluded", _REASON)
        if pinned and not meant:
            meant = [own for own in here if not own.id]  # It may have been damaged.
            newcomers = [own.id for own in here if own.id and own.since is None]
            self._ask_about_suspects(scope, entry, pinned, newcomers)
        self._leave_out(meant)
        return meant

    def _add_number(
        self, scope: str, entry: _Entry, number: int, holders: dict[str, Identity | None]
    ) -> list[Identity]:
        if len(holders) > 1:
            which = self._instead("Say which", scope, entry, [entry], next(iter(holders)))
            self._tell("setting-wrong", f"{listed(holders)} each have an episode {number}.", which)
            return []
        meant = list(filter(None, holders.values()))
        for name in holders:
            self.pins[f"{scope}:{number}"] = self._pin(meant)
            self._catalog.leave_out([(self._source.name, name, number)], "excluded", _REASON)
        return meant

    def _pin(self, meant: Iterable[Identity]) -> list[str]:
        """An id stands once for each copy that the source has."""
        ids = dict.fromkeys(own.id for own in meant if own.id)
        return [id_ for id_ in ids for _ in self._by_name[id_]]

    def _follow(
        self, entry: _Entry, pinned: Iterable[str], in_place: Sequence[Identity]
    ) -> list[Identity]:
        meant, unmoved = [], set(map(id, in_place))
        for name, copies in Counter(pinned).items():
            found = self._by_name.get(name, [])
            if stayed := [own for own in found if id(own) in unmoved]:
                meant += stayed
            elif not found and (moved := self._elsewhere.get(name)):
                problem = f"{entry} meant what is now {moved.recorded.label}, in another source."
                advice = f"Take it out of this list, and exclude {moved.id} there if it is bad."
                self._tell("setting-wrong", f"{problem} {advice}")
            elif copies == 1:
                meant += found
            elif len(found) >= copies:  # With fewer, the one that it meant was deleted.
                labels = listed((own.recorded.label for own in found), 4)
                self._tell("setting-wrong", f"{entry} meant one of {labels}, copies that moved.")
        return meant

    def _leave_out(self, meant: Iterable[Identity]) -> None:
        self._catalog.leave_out((own.recorded.place for own in meant), "excluded", _REASON)

    def _ask_about_suspects(
        self, scope: str, entry: _Entry, ids: Sequence[str], more: Sequence[str] = ()
    ) -> None:
        for missing in (self._missing[id_] for id_ in ids if id_ in self._missing):
            candidates = dict.fromkeys([*more, *(missing.suspects or ())])
            if suspects := [id_ for id_ in candidates if id_ in self._by_name]:
                problem = (
                    f"{entry} meant {missing.label}. No episode is sure to be that one now, but "
                    f"{listed(suspects, 4)} may be."
                )
                same = self._instead("If so, name it by its id", scope, entry, suspects)
                other = self._instead("If not, take the entry away", scope, entry, [])
                self._tell("setting-wrong", problem, same, other)

    def _tell_of_shift(self, scope: str, entry: _Entry, what: str, meant: list[Identity]) -> None:
        now = listed((own.recorded.label for own in meant), 4) if meant else "gone"
        problem = f"what {what} meant at first is now {now}. Only that is left out."
        self._tell("excluded-by-position", problem, self._by_id(scope, entry, meant))

    def _by_id(self, scope: str, entry: _Entry, meant: Sequence[Identity]) -> Fix:
        names = dict.fromkeys(own.id or own.recorded.recording for own in meant)
        words = "Name it by its id" if names else "Take the entry away"
        return self._instead(words, scope, entry, list(names))

    def _instead(
        self, words: str, scope: str, entry: _Entry, added: Sequence[_Entry], new_scope: str = ""
    ) -> Fix:
        """Put these entries in the place of one."""
        scopes = {key: list(own) for key, own in scopes_of(self._source.settings).items()}
        scopes[scope].remove(entry)
        scopes.setdefault(new_scope, []).extend(added)
        scopes = {key: own for key, own in scopes.items() if own}
        return fix(words, SetOption(_KEY, scopes if any(scopes) else scopes.get("", [])))

    def _tell(self, code: str, problem: str, *fixes: Fix) -> None:
        finding = Finding(code, f"`{_KEY}`: {problem}", source=self._source.name, fixes=fixes)
        self._catalog.findings.append(finding)
