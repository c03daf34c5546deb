"""Where each task's episodes start, so that gaps in their coverage show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robomill.catalog.episode import CatalogEpisode
from robomill.catalog.outlines import read_outlines, shapes_of
from robomill.catalog.verdict import Verdict
from robomill.checks.outlines import START
from robomill.core.episode import ACTION, STATE
from robomill.core.findings import counted
from robomill.core.runs import grouped
from robomill.report.plots import Plot, scatter_plot

_MOST_TASKS = 12
_LEAST_EPISODES = 3


@dataclass(frozen=True)
class Starts:
    embodiment: str
    plots: list[Plot]  # Of the tasks with the most episodes.
    tasks: int


def starts_of(verdict: Verdict) -> Iterator[Starts]:
    """An embodiment with too few episodes of any one task has one plot for all."""
    for embodiment in verdict.settings.embodiment_names:
        kept = verdict.catalog.kept(embodiment)
        tasks = grouped(kept, lambda episode: episode.record.tasks[0])
        largest = sorted(tasks, key=lambda task: -len(tasks[task]))[:_MOST_TASKS]
        shown = [(task, tasks[task]) for task in largest if len(tasks[task]) >= _LEAST_EPISODES]
        if not shown and len(kept) >= _LEAST_EPISODES:
            shown = [("All tasks", kept)]
        if plots := [plot for task, own in shown for plot in _plots(task, own)]:
            yield Starts(embodiment, plots, len(tasks))


def _plots(task: str, episodes: Sequence[CatalogEpisode]) -> Iterator[Plot]:
    """One, along the two dimensions that say most of how the starts differ."""
    layout, shapes = episodes[0].layout, shapes_of(episodes[0])
    assert layout is not None
    episodes = [e for e in episodes if e.layout is layout or shapes_of(e) == shapes]
    key = STATE if STATE in layout.columns else ACTION
    starts = np.nan_to_num(read_outlines(episodes, key)[..., START]).astype(float)
    if not starts.size:
        return
    centred = starts - starts.mean(axis=0)
    first = int(centred.var(axis=0).argmax())
    # What follows from the first dimension would only draw a line.
    along = centred[:, [first]]
    rest = (centred - along @ np.linalg.lstsq(along, centred)[0]).var(axis=0)
    rest[first] = -1
    chosen, names = sorted([first, int(rest.argmax())]), layout.columns[key].names
    labels = [names[at] if at < len(names) else f"{key.split('.')[-1]}[{at}]" for at in chosen]
    title = f"{task[:120] or '(blank)'}: {counted(len(episodes), 'episode')}"
    title += ", which all start alike" * (not np.ptp(starts, axis=0).any())
    yield scatter_plot(title, starts[:, chosen], labels)
