"""One run's way from its inputs to the verdict: ingest, recognise, edit, and apply the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from robomill.catalog.corrections import corrected
from robomill.catalog.edits import PlacedEdits, decisions_in, place_edits, unmatched_edits
from robomill.catalog.episode import Place
from robomill.catalog.history import History
from robomill.catalog.identity import identities_of, share_names
from robomill.catalog.labels import with_labels_everywhere
from robomill.catalog.overlaps import find_overlaps
from robomill.catalog.peers import Outcomes
from robomill.catalog.rules import apply_decisions, apply_rules
from robomill.catalog.segments import with_segments
from robomill.catalog.source import IngestedSource, as_edited, gather_source
from robomill.catalog.table import Catalog
from robomill.catalog.verdict import Verdict, judge
from robomill.core.findings import graded
from robomill.core.settings.edits import Edit
from robomill.report.occasion import Occasion, project_occasion
from robomill.stages.cache import Cache, Glance
from robomill.stages.inputs import Inputs
from robomill.stages.opening import open_inputs
from robomill.stages.remembering import first_history, recall, remember
from robomill.store.records import load, save


class Project:
    def __init__(self, inputs: Inputs, cache: Cache | Glance | None = None) -> None:
        self.inputs, self.cache = inputs, cache or Cache(inputs)
        self.settings, self.workspace = inputs.settings, inputs.workspace
        self.report = inputs.report
        self.run_id = ""
        self.occasion = Occasion("", self.workspace.root)  # What the report says of the call.
        if inputs.settings_file:
            self.occasion = project_occasion(inputs.settings_file, self.workspace.root)
        self.with_news: set[str] = set()  # The sources of which something had to be read.
        self._recorded: dict[str, IngestedSource] = {}
        self._edited: dict[str, tuple[dict[Place, Edit], IngestedSource]] = {}
        self._verdict: Verdict | None = None

    def read(self, names: Sequence[str], refresh: bool = False, retry: bool = False) -> None:
        """Ingest what is new. With `retry`, also what could not be read for no known reason."""
        present = {name: self.inputs.locate(name, refresh) for name in names}
        changed = {
            name: self.cache.shards(name, files)
            for name, files in present.items()
            if retry or name not in self._recorded or self._recorded[name].files != files
        }
        if changed:
            label = names[0] if len(names) == 1 else "the sources"
            if self.cache.build([s for own in changed.values() for s in own], retry, label):
                self.with_news.update(changed)
            self._verdict = None
        for name in changed:
            settings, shards = self.settings.sources[name], self.cache.shards(name, present[name])
            self._recorded[name] = gather_source(name, settings, present[name], shards)
            self._edited.pop(name, None)

    def catalog_of(self, names: Sequence[str]) -> tuple[Catalog, PlacedEdits]:
        """Return these sources with the user's edits and exclusions, and no other rule, applied."""
        self.read(names)
        sources = [self._recorded[name] for name in names]
        known = [identity for source in sources for identity in identities_of(source)]
        history = self._history or first_history(self.inputs, known)
        others = [name for name in self.settings.sources if name not in names]
        missing = history.recognise(sources, known, others)
        share_names(known)
        edits = place_edits(self.inputs.edits, known, sources)
        known = edits.known
        edited = [self._with_edits(with_segments(source, known), edits) for source in sources]
        catalog = Catalog(with_labels_everywhere(edited, edits.by_place), known, history, missing)
        changed = {*edits.by_place, *(place for source in edited for place in source.corrections)}
        for identity, episode in zip(known, catalog.episodes, strict=True):
            if episode.place in changed:
                identity.add_hash(episode.record)
        apply_decisions(catalog, edits, self.settings)
        return catalog, edits

    @cached_property
    def _history(self) -> History | None:
        return recall(self.inputs)

    def _with_edits(self, source: IngestedSource, edits: PlacedEdits) -> IngestedSource:
        own = {place: edit for place, edit in edits.by_place.items() if place[0] == source.name}
        before = self._edited.get(source.name)
        if before is None or before[0] != own:
            build = partial(self._rebuilt, source, not before)
            is_fixed = self.settings.curate == "fix"
            before = own, corrected(own, build, self.settings) if is_fixed else build(own)
            self._edited[source.name] = before
        return before[1]

    def _rebuilt(
        self, source: IngestedSource, retry: bool, edits: Mapping[Place, Edit]
    ) -> IngestedSource:
        """An edited episode gets a shard of its own. A segment needs one even to be listed."""
        shards = {
            episode.place: self.cache.edited(episode.part.shard, episode.record.position, edit)
            for episode in (source.episodes if edits else ())
            if (edit := edits.get(episode.place)) and (episode.segment or not edit.drop)
        }
        if self.cache.build(list(shards.values()), retry, f"the edits of {source.name}"):
            self.with_news.add(source.name)
        file = self.workspace.comparison(source.name)
        known = load(file, Outcomes) or Outcomes()
        edited = as_edited(replace(source, outcomes=known), shards, self.settings.severity)
        if isinstance(self.cache, Cache) and edited.outcomes != known:
            save(file, edited.outcomes)
        return edited

    def verdict(self) -> Verdict:
        self.read(list(self.settings.sources))
        if self._verdict is None:
            self._verdict = self._judged()
        return self._verdict

    def _judged(self) -> Verdict:
        settings, inputs = self.settings, self.inputs
        catalog, placed = self.catalog_of(list(settings.sources))
        if inputs.settings_file is None:  # A flag is for all paths, and need only fit one.
            shared = set.intersection(*map(set, catalog.unknown_names.values()))
            for own in catalog.unknown_names.values():
                for name in own.keys() - shared:
                    del own[name]
        recorded = (identity.recorded for identity in catalog.known if not identity.take)
        overlaps = find_overlaps(recorded, self.cache.workspace.scratch)
        apply_rules(catalog, placed, settings, overlaps)
        if inputs.manifest is None:  # A version's edits were settled when it was built.
            unmatched = unmatched_edits(catalog, inputs.edits, placed, settings.gone_episodes)
            faults = filter(None, [inputs.edits_fault, *unmatched])
            catalog.findings += graded(faults, settings.severity)
        verdict = judge(settings, catalog, overlaps, list(decisions_in(inputs.edits)))
        if isinstance(self.cache, Cache) and inputs.manifest is None:
            remember(inputs, verdict)
        verdict.has_paths = inputs.settings_file is None
        return verdict


def open_project(path: Path) -> Project:
    return Project(open_inputs(path))
