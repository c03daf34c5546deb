"""The report for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from robomill.core.findings import counted, listed
from robomill.core.runs import grouped, in_runs
from robomill.report.document import LeftOut, Report
from robomill.report.entries import Entry, ReportedFinding

_MOST_PROBLEMS, _MOST_CAUSES = 10, 3
_REASONS = {
    "quarantined": "failed a check",
    "excluded": "excluded",
    "filtered": "not matched by `filter`",
    "harmful": "harmful to training",
    "duplicate": "dropped as a copy",
    "unrecovered": "beyond repair",
}


def printable(text: str) -> str:
    """Task text and file names must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def where(finding: ReportedFinding) -> str:
    episode = None if finding.episode is None else f"episode {finding.episode}"
    parts = (finding.source, finding.recording, episode, finding.file)
    return ", ".join(dict.fromkeys(part for part in parts if part))


def extent(entry: Entry) -> str:
    """Where else an entry's findings are, in a sentence."""
    places = [
        f"{label}, episode{'s' * bool(numbers[1:])} {listed(in_runs(numbers), 20)}"
        for label, numbers in entry.episodes.items()
        if numbers
    ] or list(entry.episodes)
    where_else = ": " * bool(places) + "; ".join(places[:6]) + "; and more" * bool(places[6:])
    return f"{entry.count:,} like this{where_else}." if entry.count > 1 else ""


def in_brief(entry: Entry) -> str:
    """All but the place of its first finding."""
    return " ".join(filter(None, [entry.first.problem, extent(entry), entry.summary, entry.remedy]))


def entry_lines(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        first = entry.first
        yield f"{first.severity} [{first.code}] {where(first)}: {first.problem}"
        # Findings of no episode may each say something else, and no list of numbers shows that.
        most = _MOST_PROBLEMS if first.episode is None else 3 * (first.severity == "error")
        most = 1 if entry.summary or first.severity == "note" else max(most, 1)
        also = [f"Also {where(finding)}: {finding.problem}" for finding in entry.examples[1:most]]
        rest = [extent(entry) * (entry.count > most), entry.summary, entry.remedy]
        yield from (f"    {line}" for line in [*also, *rest] if line)


def unopened(items: Iterable[LeftOut]) -> int:
    return sum(item.whole_recording for item in items)


def by_reason(items: Sequence[LeftOut]) -> list[tuple[str, list[LeftOut]]]:
    """A phrase for each reason, with what it covers."""
    groups = grouped(items, lambda item: (not item.whole_recording, not item.episodes, item.reason))
    return [(_phrase(groups[key]), groups[key]) for key in sorted(groups)]


def _phrase(items: Sequence[LeftOut]) -> str:
    first = items[0]
    codes = Counter(code for item in items for code in item.codes)
    why = _REASONS.get(first.reason, first.reason)
    if codes and first.reason == "quarantined":
        why += f" ({listed((code for code, _ in codes.most_common()), 4)})"
    if first.episodes:
        return f"{counted(sum(len(item.episodes) for item in items), 'episode')}: {why}"
    recordings = counted(len(items), "recording")
    if first.whole_recording:
        return f"{recordings} that could not be read, with an unknown number of episodes: {why}"
    return f"parts of {recordings} that no listed episode has: {why}"


def went_in(report: Report) -> str:
    text = f"{counted(report.seen.episodes, 'episode')}, {counted(report.seen.frames, 'frame')}"
    unread = unopened(report.left_out)
    return f"{text}, and {counted(unread, 'unreadable recording')}" if unread else text


def came_out(report: Report) -> str:
    totals = report.embodiments.values()
    episodes, frames = sum(t.episodes for t in totals), sum(t.frames for t in totals)
    return f"{counted(episodes, 'episode')}, {counted(frames, 'frame')}" if totals else "nothing"


def headline(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}"
    text = f"{'Passed' if report.passed else 'Failed'}: {went_in(report)}; {found}."
    if report.passed and report.left_out:
        reasons = "; ".join(phrase for phrase, _ in by_reason(report.left_out))
        text += f" Kept {came_out(report)}. Left out {reasons}."
    return text


def stop_reason(report: Report) -> str:
    """Why the gate is closed: each cause with its place and remedy."""
    causes = [entry for entry in report.entries if entry.first.blocks]
    lines = [f"[{e.first.code}] {where(e.first)}: {in_brief(e)}" for e in causes[:_MOST_CAUSES]]
    if rest := causes[_MOST_CAUSES:]:
        lines.append(f"The report has more: {listed(dict.fromkeys(e.first.code for e in rest))}.")
    return printable("\n".join(lines))


def report_text(report: Report, with_notes: bool = True) -> str:
    lines = list(entry_lines(e for e in report.entries if with_notes or e.first.severity != "note"))
    if with_notes:
        notes = [f"note {name}: {note}" for name, s in report.sources.items() for note in s.notes]
        lines += notes[:20] + [f"... and {len(notes) - 20} more notes."] * (len(notes) > 20)
    sources: dict[str, dict[str, None]] = {}
    for item in report.not_checked:
        sources.setdefault(item.reason, {})[item.source] = None
    lines += [f"not checked: {reason} ({listed(names, 6)})" for reason, names in sources.items()]
    return printable("\n".join([*lines, headline(report)]))
