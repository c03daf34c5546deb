"""What a check says about bad data, and the stable codes it says it with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from robomill.core.fixes import AskOption, Correction, Fix, fix

Severity = Literal["error", "warning", "note"]  # A note needs no action.
Grade = Literal["error", "warning", "ignore"]

TIMESTAMPS = "sequential_timestamps"
FRAME_INDICES = "valid_frame_indices"
ACTION_BOUNDS = "action_bounds"
INTEGRITY = "data_integrity"
CHECKS = {  # With what holds for data that passes.
    TIMESTAMPS: "rows and video frames follow each other at the stated rate",
    FRAME_INDICES: "rows are numbered in order, and each episode has exactly its own frames",
    ACTION_BOUNDS: "every action is finite and inside its source's range",
    INTEGRITY: "the files could be read, and the other values are sound",
}


class Kind(NamedTuple):
    check: str
    severity: Severity = "error"
    # Quarantine leaves out damaged data. It must not hide a wrong setting or unlike sources.
    cause: Literal["data", "settings", "mismatch"] = "data"


KINDS = {
    "timestamp-gap": Kind(TIMESTAMPS),
    "timestamp-order": Kind(TIMESTAMPS),
    "timestamp-jitter": Kind(TIMESTAMPS),
    "timestamp-offset": Kind(TIMESTAMPS, "note"),
    "video-rate": Kind(TIMESTAMPS),
    "video-times": Kind(TIMESTAMPS),
    "video-times-inexact": Kind(TIMESTAMPS, "warning"),
    "stale-value": Kind(TIMESTAMPS),
    "ends-cut": Kind(TIMESTAMPS, "warning"),
    "samples-lost": Kind(TIMESTAMPS, cause="settings"),
    "frame-index": Kind(FRAME_INDICES),
    "row-range": Kind(FRAME_INDICES),
    "length-mismatch": Kind(FRAME_INDICES),
    "episode-repeated": Kind(FRAME_INDICES),
    "episode-gap": Kind(FRAME_INDICES, "warning"),
    "episode-unlisted": Kind(FRAME_INDICES),
    "column-missing": Kind(FRAME_INDICES, "warning"),
    "video-missing": Kind(FRAME_INDICES),
    "video-unreadable": Kind(FRAME_INDICES),
    "video-truncated": Kind(FRAME_INDICES),
    "video-overrun": Kind(FRAME_INDICES),
    "video-overlap": Kind(FRAME_INDICES),
    "video-span": Kind(FRAME_INDICES),
    "video-shifted": Kind(FRAME_INDICES),
    "video-order": Kind(FRAME_INDICES, "warning"),
    "merge-mismatch": Kind(FRAME_INDICES),
    "action-out-of-range": Kind(ACTION_BOUNDS),
    "action-not-finite": Kind(ACTION_BOUNDS),
    "unreadable": Kind(INTEGRITY),
    "file-missing": Kind(INTEGRITY),
    "file-truncated": Kind(INTEGRITY),
    "lfs-pointer": Kind(INTEGRITY),
    "checksum": Kind(INTEGRITY),
    "chunk-missing": Kind(INTEGRITY),
    "key-missing": Kind(INTEGRITY),
    "empty-recording": Kind(INTEGRITY),
    "empty-episode": Kind(INTEGRITY),
    "unsupported-format": Kind(INTEGRITY),
    "unknown-codec": Kind(INTEGRITY),
    "limit-exceeded": Kind(INTEGRITY),
    "path-outside": Kind(INTEGRITY),
    "not-finite": Kind(INTEGRITY),
    "shape-mismatch": Kind(INTEGRITY),
    "task-dangling": Kind(INTEGRITY),
    "video-size": Kind(INTEGRITY),
    "picture-undecodable": Kind(INTEGRITY),
    "picture-black": Kind(INTEGRITY),
    "picture-frozen": Kind(INTEGRITY),
    "picture-black-briefly": Kind(INTEGRITY, "warning"),
    "picture-frozen-briefly": Kind(INTEGRITY, "warning"),
    "picture-black-throughout": Kind(INTEGRITY, "warning"),
    "picture-constant": Kind(INTEGRITY, "warning"),
    "camera-slow": Kind(INTEGRITY, "warning"),
    "episode-overlap": Kind(INTEGRITY, "warning"),
    "excluded-by-position": Kind(INTEGRITY, "warning"),
    "setting-unused": Kind(INTEGRITY, "warning"),
    "edit-unused": Kind(INTEGRITY, "warning"),
    "episode-failed": Kind(INTEGRITY, "warning"),
    "state-missing": Kind(INTEGRITY, "warning"),
    "data-unread": Kind(INTEGRITY, "warning"),
    "task-blank": Kind(INTEGRITY, "warning"),
    "totals-wrong": Kind(INTEGRITY, "warning"),
    "stats-stale": Kind(INTEGRITY, "warning"),
    "stats-averaged": Kind(INTEGRITY, "warning"),
    "metadata-differs": Kind(INTEGRITY, "warning"),
    "duplicate-episode": Kind(INTEGRITY, "warning"),
    "constant-dimension": Kind(INTEGRITY, "note"),
    "idle-ends": Kind(INTEGRITY, "warning"),
    "action-noise": Kind(INTEGRITY, "warning"),
    "state-jump": Kind(INTEGRITY, "warning"),
    "state-frozen": Kind(INTEGRITY, "warning"),
    "state-lag": Kind(INTEGRITY, "warning"),
    "video-lag": Kind(INTEGRITY, "warning"),
    "action-mismatch": Kind(INTEGRITY, "warning"),
    "action-copies-state": Kind(INTEGRITY, "warning"),
    "episode-idle": Kind(INTEGRITY, "warning"),
    "episode-inconsistent": Kind(INTEGRITY, "warning"),
    "episode-corrected": Kind(INTEGRITY, "note"),
    "cameras-swapped": Kind(INTEGRITY, "warning"),
    "rotation-invalid": Kind(INTEGRITY),
    "rotation-inexact": Kind(INTEGRITY, "warning"),
    "scale-differs": Kind(INTEGRITY, "warning"),
    "joint-order-suspect": Kind(INTEGRITY, "warning"),
    "recording-drift": Kind(INTEGRITY, "warning"),
    "names-differ": Kind(INTEGRITY, "warning"),
    "joint-order": Kind(INTEGRITY, cause="mismatch"),
    "feature-mismatch": Kind(INTEGRITY, cause="mismatch"),
    "action-type-mismatch": Kind(INTEGRITY, cause="mismatch"),
    "range-mismatch": Kind(INTEGRITY, cause="mismatch"),
    "fps-unknown": Kind(TIMESTAMPS, "warning"),
    "too-many-bad": Kind(INTEGRITY, cause="mismatch"),
    "source-unavailable": Kind(INTEGRITY, cause="mismatch"),
    "extra-missing": Kind(INTEGRITY, cause="settings"),
    "edit-unmatched": Kind(INTEGRITY, cause="settings"),
    "setting-needed": Kind(INTEGRITY, cause="settings"),
    "setting-wrong": Kind(INTEGRITY, cause="settings"),
}

_DAMAGED_FILES = (
    "unreadable", "file-missing", "file-truncated", "checksum", "chunk-missing", "video-missing",
    "video-unreadable", "video-truncated",
)  # fmt: skip

# An episode with one of these teaches a policy something false.
_HARMFUL = (
    "action-mismatch", "episode-inconsistent", "episode-idle", "action-copies-state",
    "action-noise", "state-jump", "state-frozen", "state-lag", "video-lag", "cameras-swapped",
    "episode-failed",
)  # fmt: skip

# The code of the user's own check is one of these, a colon, and the function's name.
_OF_USERS: dict[str, Severity] = {"check": "error", "warning": "warning"}


@dataclass(frozen=True)
class Finding:
    """fixes.py says how to write one."""

    code: str
    problem: str
    remedy: str = ""
    episode: int | None = None
    file: str | None = None
    feature: str | None = None
    frames: tuple[int, int] | None = None
    source: str | None = None
    recording: str | None = None
    grade: Severity | None = None  # If it is not the severity that its code has.
    fixes: tuple[Fix, ...] = ()  # Each is enough alone. The likeliest comes first.
    dimension: int | None = None  # Of `feature`.
    dimension_name: str | None = None
    is_named: bool = False  # What is missing was asked for by a setting.
    segment: str | None = None  # The id of the episode's segment that it is about.

    @property
    def kind(self) -> Kind:
        family, _, check = self.code.partition(":")
        kind = Kind(check, _OF_USERS[family]) if check else KINDS[self.code]
        if self.grade == "error":  # With no episode to leave out, quarantine must not let it pass.
            return Kind(kind.check, "error", "mismatch" if self.episode is None else "data")
        return kind._replace(severity=self.grade) if self.grade else kind

    @property
    def is_error(self) -> bool:
        return self.kind.severity == "error"

    @property
    def is_harmful(self) -> bool:
        return self.code in _HARMFUL and self.episode is not None and self.grade != "note"


class Unreadable(Exception):
    """Raised by a reader that cannot go on with a recording or an episode.

    `remedy` is advice or a fix. Without one, a damaged file is advised to be copied again.
    """

    def __init__(
        self,
        code: str,
        problem: str,
        remedy: str | Fix | None = None,
        file: str | None = None,
        fixes: tuple[Fix, ...] = (),
    ) -> None:
        super().__init__(code, problem, remedy, file, fixes)
        if not isinstance(remedy, str):
            fixes = (remedy, *fixes) if remedy else fixes
            otherwise = "" if fixes else "Correct the recording."
            remedy = "Copy it again." if code in _DAMAGED_FILES else otherwise
        self.finding = Finding(code, problem, remedy, file=file, fixes=fixes)
        self.others: list[Finding] = []  # What the reader had found by then.

    def __str__(self) -> str:
        return f"{self.finding.problem} {self.finding.remedy}".strip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def user_code_of(check: str, is_warning: bool) -> str:
    return f"{'warning' if is_warning else 'check'}:{check}"


def graded(findings: Iterable[Finding], grades: Mapping[str, Grade]) -> list[Finding]:
    """Apply the setting `severity`."""
    return [
        f if grade is None or f.is_error else replace(f, grade=grade)
        for f in findings
        if (grade := grades.get(f.code)) != "ignore"
    ]


class Lacking(Unreadable):
    """An episode lacks what a setting names. If all do, the setting is wrong."""

    def __init__(self, problem: str, remedy: str | Fix) -> None:
        super().__init__("key-missing", problem, remedy)
        self.finding, self.args = replace(self.finding, is_named=True), (problem, remedy)


class Undecided(Unreadable):
    """A reader cannot go on without a setting. `words` are those of the fix that asks for it."""

    def __init__(self, problem: str, words: str, question: AskOption, *others: Fix) -> None:
        super().__init__("setting-needed", problem, fixes=(fix(words, question), *others))
        self.question, self.args = question, (problem, words, question, *others)


def certain_transforms(finding: Finding) -> list[dict[str, Any]]:
    """The steps that correct the finding's episode beyond doubt, if there are any."""
    changes = (change for own in finding.fixes for change in own.changes)
    return next((c.transforms for c in changes if isinstance(c, Correction) and c.is_certain), [])


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.is_error]


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest if texts else "none"
