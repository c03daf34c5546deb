"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from pipeline.findings import counted, listed
from pipeline.report.document import Report, ReportedFinding

_MOST_OF_A_KIND = 10


def printable(text: str) -> str:
    """Task text and file names must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def where(finding: ReportedFinding) -> str:
    episode = None if finding.episode is None else f"episode {finding.episode}"
    parts = (finding.source, finding.recording, episode, finding.file)
    return ", ".join(dict.fromkeys(part for part in parts if part))


def finding_lines(findings: Sequence[ReportedFinding]) -> Iterator[str]:
    """Errors one by one; warnings of one kind in one source as one entry."""
    kinds: dict[tuple[str | None, str], list[ReportedFinding]] = {}
    for finding in findings:
        kinds.setdefault((finding.source, finding.code), []).append(finding)
    for (_, code), group in kinds.items():
        shown = group[: _MOST_OF_A_KIND if group[0].severity == "error" else 1]
        for finding, after in zip(shown, [*shown[1:], None], strict=True):
            yield f"{finding.severity} [{code}] {where(finding)}: {finding.problem}"
            if after is None or after.remedy != finding.remedy:
                yield f"    {finding.remedy}"
        if rest := group[len(shown) :]:
            episodes = dict.fromkeys(f.episode for f in rest if f.episode is not None)
            which = f" (episodes {listed(episodes, 30)})" if episodes else ""
            yield f"    ... and {len(rest)} more of this kind{which}."


def headline(report: Report) -> str:
    sources = report.sources.values()
    errors = sum(finding.severity == "error" for finding in report.findings)
    figures = [
        counted(sum(source.episodes for source in sources), "episode"),
        counted(sum(source.frames for source in sources), "frame"),
        counted(errors, "error"),
        counted(len(report.findings) - errors, "warning"),
    ]
    if report.quarantined:
        figures.append(f"{len(report.quarantined):,} in quarantine")
    return f"{'Passed' if report.passed else 'Failed'}: {', '.join(figures)}."


def report_text(report: Report, with_notes: bool = True) -> str:
    lines = list(finding_lines(report.findings))
    if with_notes:
        notes = [f"note {name}: {note}" for name, s in report.sources.items() for note in s.notes]
        lines += notes[:20] + [f"... and {len(notes) - 20} more notes."] * (len(notes) > 20)
    sources: dict[str, dict[str, None]] = {}
    for item in report.not_checked:
        sources.setdefault(item.reason, {})[item.source] = None
    lines += [f"not checked: {reason} ({listed(names, 6)})" for reason, names in sources.items()]
    return printable("\n".join([*lines, headline(report)]))
