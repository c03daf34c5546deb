"""The dataset card for the Hugging Face Hub. Local paths stay out of it."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robomill.core.errors import SettingsError
from robomill.core.findings import CHECKS, counted, listed
from robomill.core.settings.places import Publish
from robomill.report.card_text import Card
from robomill.report.document import Report
from robomill.report.figures import SourceReport
from robomill.training.written import WrittenDataset

_MOST_TASKS, _MOST_NAMES, _LONGEST_TASK = 50, 40, 300
_LARGEST_CARD_BYTES = 1_000_000
_TRAINING_ALONE = """
LeRobot's trainer ignores splits, and would also train on the validation episodes. Name the
training episodes, whose stats are those in `meta/stats.json`:

```python
LeRobotDataset("{repo}", episodes=list(range({count})))
```

```sh
lerobot-train --dataset.repo_id={repo} --dataset.episodes="[$(seq -s, 0 {last})]" ...
```"""
_RELATIVE = """
## Relative actions

The rows hold the actions themselves, but `meta/stats.json` describes relative actions: each
chunk's actions minus the state at its start. These stats fit no other training, so:

```text
{advice}
```"""


@dataclass
class DatasetCard:
    embodiment: str
    target: Publish
    dataset: WrittenDataset
    report: Report
    tasks: Counter[str]  # Of how many episodes.
    recordings: Mapping[str, Sequence[Path]]  # By source.
    own_checks: Sequence[str]
    relative_advice: Sequence[str]  # Empty unless the stats are those of relative actions.

    def __post_init__(self) -> None:
        """All is read now, so that no fault of ours passes for a failed upload."""
        parts = [self._tasks(), self._features(), self._split_lines(), self._relative()]
        parts += [self._source_lines(), self._checks()]
        self._details = [line for part in parts for line in part]

    def written_into(self, earlier: bytes) -> str:
        try:
            card = Card.parse(earlier)
        except ValueError as error:
            raise SettingsError(
                f"publish: the README.md of {self.target.repo} cannot be kept, since {error}. "
                "Correct it on the Hub."
            ) from None
        licences = [self.target.license] if self.target.license else card.listed("license")
        lines = [*self._summary(licences), *self._details]
        return card.renewed(self._metadata(card), _plain(self.embodiment), lines)

    @cached_property
    def _splits(self) -> dict[str, range]:
        stated = self.dataset.info.splits or {}
        return {name: range(*map(int, own.split(":"))) for name, own in stated.items()}

    @cached_property
    def _sources(self) -> dict[str, SourceReport]:
        return {n: s for n, s in self.report.sources.items() if s.embodiment == self.embodiment}

    def _metadata(self, card: Card) -> dict[str, Any]:
        metadata: dict[str, Any] = {"license": self.target.license} if self.target.license else {}
        for key, ours in (("task_categories", ["robotics"]), ("tags", ["LeRobot", "robomill"])):
            metadata[key] = [*card.listed(key), *(w for w in ours if w not in card.listed(key))]
        paths, files = dict[str, list[str]](), self.dataset.data_files
        for name, own in self._splits.items():  # The Hub takes no hyphen in the name of a split.
            paths.setdefault(name.replace("-", "_"), []).extend(sorted({files[n] for n in own}))
        by_split = [{"split": name, "path": own} for name, own in paths.items()]
        default = {"config_name": "default"}
        configs = list(card.listed("configs"))
        names = [own.get("config_name") if isinstance(own, dict) else None for own in configs]
        at = names.index("default") if "default" in names else len(configs)
        data_files = by_split if len(self._splits) > 1 else "data/*/*.parquet"
        configs[at : at + 1] = [[*configs, default][at] | {"data_files": data_files}]
        return metadata | {"configs": configs}

    def _summary(self, licences: Sequence[object]) -> Iterator[str]:
        lengths, fps = self.dataset.lengths, self.dataset.info.fps
        yield (
            f"{counted(len(lengths), 'episode')} and {counted(int(lengths.sum()), 'frame')} at "
            f"{fps:g} fps in LeRobot v3.0, checked and merged by robomill {self.report.robomill}."
        )
        if len(self._splits) == 1:
            yield f"All are in the split {_plain(*self._splits)}."
        yield f"\nLicence: {_plain(listed(licences)) if licences else 'none is stated'}."

    def _tasks(self) -> Iterator[str]:
        counts = self.tasks
        rows = (
            (task[:_LONGEST_TASK] + "…" * (len(task) > _LONGEST_TASK) or "(blank)", count)
            for task, count in counts.most_common(_MOST_TASKS)
        )
        yield from _table("Tasks", ("Task", "Episodes"), rows)
        if len(counts) > _MOST_TASKS:
            yield f"\n`meta/tasks.parquet` has {len(counts) - _MOST_TASKS:,} more."

    def _features(self) -> Iterator[str]:
        rows = (
            (key, own.dtype, " x ".join(map(str, own.shape or ())), listed(names, _MOST_NAMES))
            for key, own in self.dataset.info.features.items()
            for names in [own.labels or [""]]
        )
        return _table("Features", ("Feature", "Type", "Shape", "Names"), rows)

    def _split_lines(self) -> Iterator[str]:
        if len(self._splits) > 1:
            rows = ((name, own[0], own[-1]) for name, own in self._splits.items())
            yield from _table("Splits", ("Split", "First episode", "Last episode"), rows)
            train = self._splits["train"]
            yield _TRAINING_ALONE.format(repo=self.target.repo, count=len(train), last=train[-1])

    def _relative(self) -> Iterator[str]:
        return (_RELATIVE.format(advice=advice) for advice in self.relative_advice)

    def _source_lines(self) -> Iterator[str]:
        head = "Source", "Format", "Episodes", "Hub repo", "Commit or fingerprint"
        kept, rows = Counter(self.dataset.sources), []
        for name, own in self._sources.items():
            licences = dict.fromkeys(_licences(self.recordings[name]))
            steps = dict.fromkeys(kind for step in own.transforms for kind in step)
            origin = own.format, kept[name], own.hub or "", own.commit or own.fingerprint
            rows.append((name, *origin, ", ".join(licences), ", ".join(steps)))
        return _table("Sources", (*head, "Licence", "Transforms"), rows)

    def _checks(self) -> Iterator[str]:
        report, sources = self.report, self._sources
        yield "\n## Checks\n\nEvery episode passed these:\n"
        yield from (f"- `{name}`: {claim}" for name, claim in CHECKS.items())
        yield from (f"- `{name}`: the publisher's own check" for name in self.own_checks)
        left_out = Counter(c for q in report.quarantined if q.source in sources for c in q.codes)
        warnings = Counter(
            f.code for f in report.findings if f.source in sources and f.severity == "warning"
        )
        found = [f"- Episodes left out for `{code}`: {n}" for code, n in left_out.items()]
        found += [f"- Warnings of `{code}` in the sources: {n}" for code, n in warnings.items()]
        found += [
            f"- Not checked in {_plain(own.source)}: {_plain(own.reason.replace('`', ''))}"
            for own in report.not_checked
            if own.source in sources
        ]
        yield from ["\nBeyond that:\n", *found] if found else ()


def _licences(recordings: Iterable[Path]) -> Iterator[str]:
    """What their own cards state. Anything else in such a file is of no concern."""
    for path in (recording / "README.md" for recording in recordings):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size < _LARGEST_CARD_BYTES:
                stated = Card.parse(path.read_bytes()).listed("license")
                yield from (own for own in stated if isinstance(own, str))


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield f"\n## {title}\n\n| {' | '.join(head)} |\n{'|---' * len(head)}|"
    yield from (f"| {' | '.join(map(_plain, row))} |" for row in rows)


def _plain(text: object) -> str:
    """Neither Markdown, HTML nor a link. The Hub finds formulas first, and heeds no escape then."""
    markup = r"[`*\[\]<>|~&#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@"
    escaped = re.sub(
        rf"([\\$])|{markup}",
        lambda found: f"&#{ord(found[0])};" if found[1] else f"\\{found[0]}",
        " ".join(str(text).split()),
    )
    return escaped.encode(errors="replace").decode()
