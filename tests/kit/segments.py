"""An edit that splits and labels a take, and what the output must then hold."""

import robomill
from robomill.core.annotations import SUBTASK
from robomill.core.episode import STATE
from tests.kit.annotations import LASTING, active, frames_in
from tests.kit.motions import write_edits
from tests.kit.oracle import tasks_of

SEGMENTS = [{"frames": [2, 9], "task": "lift"}, {"frames": [13, 22], "task": "pour"}]
SUBTASKS = [{"frames": [0, 5], "text": "reach"}, {"frames": [7, 16], "text": "tilt"}]
TOLD = {"subtasks": SUBTASKS, "labels": {"is_intervention": [[4, 7], [20, 24]]}, "tags": ["night"]}
SPLIT = {"segments": SEGMENTS, **TOLD}
KEPT = [*range(2, 9), *range(13, 22)]


def segments_in(*paths, **options):
    return [row for row in robomill.episodes(*paths, **options) if row.segment_of]


def frames_of(root, take=1):
    return [int(row[STATE][1]) for row in frames_in(root) if row[STATE][0] == take]


def subtask_at(frame):
    return next((own["text"] for own in SUBTASKS if frame in range(*own["frames"])), "")


def assert_labelled(root, take=1):
    for row, task in zip(frames_in(root), tasks_of(root), strict=True):
        is_ours, frame = row[STATE][0] == take, row[STATE][1]
        assert row["is_intervention"] == (is_ours and (4 <= frame < 7 or frame >= 20))
        subtask = active(row, SUBTASK) if LASTING in row else row["language.subtask"]
        assert (subtask or "") == (subtask_at(frame) if is_ours else "")
        assert not is_ours or task == ("lift" if frame < 10 else "pour")


def blocking(edits, folder, **options):
    report = robomill.check("in", edits=write_edits(folder, edits), **options)
    return [(f.code, f.problem) for f in report.findings if f.severity == "error"]
