"""index.html: one page that needs no network and no script. Its size is bounded."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from pipeline.catalog.source import IngestedSource
from pipeline.catalog.verdict import Verdict
from pipeline.findings import Finding, Unreadable, counted
from pipeline.report.document import Report
from pipeline.report.evidence import Evidence, gather_evidence
from pipeline.report.plots import Plot, lengths_plot, ranges_plot, timeline_plot
from pipeline.sources.episode import ACTION
from pipeline.sources.files import file_of
from pipeline.video.index import read_index

_MOST_CARDS = 300
_MOST_WITH_EVIDENCE = 40
_MOST_WARNINGS_WITH_EVIDENCE = 8
_MOST_TIMELINES = 60


@dataclass
class Card:
    """The findings of one episode, or of a recording as a whole."""

    source: str | None
    recording: str | None
    episode: int | None
    findings: list[Finding]
    evidence: Evidence | None = None


def source_plots(source: IngestedSource) -> list[Plot]:
    plots = []
    if lengths := [e.record.length for e in source.episodes if e.record.length]:
        plots.append(lengths_plot(lengths))
    if actions := source.moments_of(ACTION):
        names = next((e.layout.columns[ACTION].names for e in source.episodes if e.layout), ())
        plots.append(ranges_plot(actions, source.settings.action_range, names))
    return plots


def _cards(verdict: Verdict) -> list[Card]:
    cards: dict[tuple[Any, ...], Card] = {}
    for finding in verdict.findings:  # Errors come first.
        place = (finding.source, finding.recording, finding.episode)
        cards.setdefault(place, Card(*place, [])).findings.append(finding)
    episodes = {episode.place: episode for source in verdict.sources for episode in source.episodes}
    with_episode = [(card, episodes[place]) for place, card in cards.items() if place in episodes]
    for rank, (card, episode) in enumerate(with_episode[:_MOST_WITH_EVIDENCE]):
        if card.findings[0].is_error or rank < _MOST_WARNINGS_WITH_EVIDENCE:
            card.evidence = gather_evidence(episode, card.findings[0])
    return list(cards.values())


def _timelines(source: IngestedSource) -> tuple[list[tuple[str, int, Plot]], int]:
    """Return the drawn files, those with bad episodes first, and how many files there are."""
    bad = {
        (f.recording, f.episode)
        for f in source.findings
        if f.is_error and f.code.startswith("video")
    }
    bad_files = {f.file for f in source.findings if f.is_error}
    files: dict[Path, list[tuple[int, int, int, bool]]] = {}
    labels = {}
    for episode in source.episodes:
        for span in episode.record.spans.values():
            path, has_others = (
                file_of(episode.part.shard.files.path, span.file),
                len(source.recordings) > 1,
            )
            labels[path] = f"{episode.recording}/{span.file}" if has_others else span.file
            is_bad = episode.place[1:] in bad and span.file in bad_files
            files.setdefault(path, []).append(
                (episode.number, span.first_frame, span.frame_count, is_bad)
            )
    drawn = []
    for path in sorted(files, key=lambda p: (not any(s[3] for s in files[p]), p))[:_MOST_TIMELINES]:
        with contextlib.suppress(Unreadable):
            frames = read_index(path).frame_count
            drawn.append((labels[path], frames, timeline_plot(frames, files[path])))
    return drawn, len(files)


def _with_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render_page(verdict: Verdict, report: Report) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["with_code"] = _with_code
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    cards = _cards(verdict)
    return template.render(
        report=report,
        counted=counted,
        errors=sum(finding.is_error for finding in verdict.findings),
        quarantined={(f.source, f.recording, f.episode) for f in verdict.quarantined},
        cards=cards[:_MOST_CARDS],
        card_count=len(cards),
        plots={source.name: source_plots(source) for source in verdict.sources},
        timelines={source.name: _timelines(source) for source in verdict.sources},
    )
