"""Messages, scores and references to a time, under every change of time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robomill.core.annotations import SUBTASK, Annotations, Message
from robomill.core.columns import to_numpy
from robomill.core.settings.edits import Edit
from robomill.ingest.annotations import without_coordinates
from robomill.sources.lerobot.language import lasting_in
from tests.ingest.test_retiming import RATES, numbered, seeded
from tests.kit.lerobot import STATE
from tests.kit.motion import checked_together

COUNT = 40
FRAMES = st.sets(st.integers(0, COUNT - 1), min_size=1, max_size=12).map(sorted)
CUTS = st.tuples(st.integers(0, 15), st.integers(20, COUNT))


def changed(fps=30, new_fps=30, cut=None, annotations=None, metadata=None, **options):
    """Return the episode as it is written, and the recorded frame that each row shows."""
    episode = replace(numbered(COUNT, fps), metadata=metadata or {})
    episode = replace(episode, annotations=annotations) if annotations else episode
    edit = cut and Edit(frames=cut)
    (checked,) = checked_together([episode], new_fps=new_fps, edit=edit, **options)
    assert checked.ready, checked.findings
    return checked.episode, to_numpy(checked.episode.rows[STATE]).ravel().astype(int).tolist()


def in_force(messages, frame):
    begun = [message for message in messages if message.frame <= frame]
    return [m.content for m in begun if m.frame == max(own.frame for own in begun)]


@seeded
@given(RATES, RATES, CUTS, FRAMES, st.sampled_from([0, 0.5]))
def test_each_row_keeps_its_subtask_and_its_score(fps, new_fps, cut, frames, part):
    lasting = tuple(Message(frame + part, SUBTASK, str(frame)) for frame in frames)
    scores = {"s": pa.table({"frame_index": frames, "value": frames})}
    episode, shown = changed(fps, new_fps, cut, Annotations(lasting, (), scores))
    after = episode.annotations
    assert [in_force(after.lasting, row) for row in range(len(shown))] == [
        in_force(lasting, frame) for frame in shown
    ]
    scored = [list(row.values()) for table in after.scores.values() for row in table.to_pylist()]
    assert scored == [[row, frame] for row, frame in enumerate(shown) if frame in frames]


@seeded
@given(RATES, RATES, CUTS, FRAMES, st.sampled_from([None, "front"]))
def test_events_are_kept_once_and_never_share_a_row(fps, new_fps, cut, frames, camera):
    events = [Message(f, "vqa", str(f), role, camera) for f in frames for role in ("user", "bot")]
    episode, shown = changed(fps, new_fps, cut, Annotations(events=tuple(events)))
    events = episode.annotations.events
    asked, answered = ([(m.frame, int(m.content)) for m in events[at::2]] for at in (0, 1))
    assert asked == answered
    inside = [frame for frame in frames if cut[0] <= frame < cut[1]]
    assert len(dict(asked)) == len(asked) == len({frame for _, frame in asked} & set(inside))
    if camera is None:
        assert len(asked) == min(len(inside), len(shown))
    if camera or new_fps >= fps:
        assert all(abs(shown[r] - f) == abs(np.array(shown) - f).min() for r, f in asked)
    assert any("left out" in note for note in episode.notes) == (len(asked) < len(inside))


@seeded
@given(RATES, RATES, CUTS, FRAMES, st.booleans(), st.booleans())
def test_each_row_keeps_its_stage(fps, new_fps, cut, starts, is_open, as_records):
    ends = [end - (not is_open) for end in (*starts[1:], COUNT)]
    stages = {"name": list(map(str, starts)), "start_frame": starts, "end_frame": ends}
    records = [dict(zip(stages, own, strict=True)) for own in zip(*stages.values(), strict=True)]
    metadata = {"skills": records} if as_records else {f"skill_{k}s": v for k, v in stages.items()}
    episode, shown = changed(fps, new_fps, cut, metadata=metadata)
    after = episode.metadata
    found = (
        [own.values() for own in after["skills"]]
        if as_records
        else zip(*after.values(), strict=True)
    )
    rows = [(name, row) for name, start, end in found for row in range(start, end + (not is_open))]
    wanted = [
        (max(s for s in starts if s <= f), row) for row, f in enumerate(shown) if f >= starts[0]
    ]
    assert [(int(name), row) for name, row in rows] == wanted


def test_moments_follow_and_other_numbers_stay():
    others = {"num_frames": 40, "frame_rate": 30, "start_time": 1.7e9, "reset_time": 1.0}
    others |= {"source_start_frame": 12, "base_frame": [0, 0, 1], "dropped_frames": 3, "frame": "a"}
    moments = {"success_frame": 30, "keyframes": [4, 12, 31], "grasp": {"timestamp": 0.8}}
    episode, _ = changed(30, 15, (10, 40), metadata=moments | others)
    mapped = {"success_frame": 10, "keyframes": [None, 1, 10], "grasp": {"timestamp": 7 / 15}}
    assert episode.metadata == mapped | others
    assert any("reset_time may be a duration" in note for note in episode.notes)


def test_a_single_stretch_is_mapped_apart_from_a_list_beside_it():
    metadata = {"start_frames": [0, 20], "end_frames": [19, 39], "start_time": 0.5, "end_time": 1.0}
    episode, _ = changed(cut=(24, 40), metadata=metadata)
    wanted = {"start_frames": [0], "end_frames": [15], "start_time": 0, "end_time": 0.2}
    assert episode.metadata == wanted


def test_a_shift_moves_the_first_row_and_what_is_said_with_it():
    said = Annotations(
        (Message(0, SUBTASK, "a"), Message(9, SUBTASK, "b")), (Message(1, None, "c"),)
    )
    shift = {"shift": {"feature": "action", "frames": 3}}
    episode, _ = changed(annotations=said, metadata={"success_frame": 30}, transforms=shift)
    assert [m.frame for m in (*episode.annotations.lasting, *episode.annotations.events)] == [
        0,
        6,
        0,
    ]
    assert episode.metadata == {"success_frame": 27}


@pytest.mark.parametrize(
    ("text", "left"), [("[0.2, 1]", [1, 0]), ("[20, 4]", [0, 0]), ("two cups", [1, 1])]
)
def test_only_fractions_of_an_image_survive_a_new_size(text, left):
    said = Annotations(events=(Message(0, "vqa", text, camera="front"),))
    episode = replace(numbered(2, 30), annotations=said)
    assert [
        len(without_coordinates(episode, "front", r).annotations.events) for r in (1, 0)
    ] == left


@seeded
@given(RATES, st.floats(-1, 9, width=32), st.sampled_from([0, 0.004, 5]), st.integers(0, COUNT))
def test_a_time_names_the_frame_that_lerobot_would_take(fps, time, offset, on_row):
    times = (offset + np.arange(COUNT) / fps).astype(np.float32)
    stamps = [time, *times[on_row : on_row + 1].tolist()]
    cell = [{"role": "user", "timestamp": stamp} for stamp in stamps]
    messages = lasting_in(pa.array([cell] * COUNT), pa.array(times), fps)
    assert [min(m.first_frame, COUNT) for m in messages] == [(times < own).sum() for own in stamps]


@seeded
@given(RATES, RATES, CUTS, st.integers(-3, 3))
def test_a_list_with_an_entry_for_each_frame_follows_the_rows(fps, new_fps, cut, shift):
    frames = list(range(COUNT))
    metadata = {"force": [[f, -f] for f in frames], "log": {"phase": list(map(str, frames))}}
    metadata |= {"infos": [{"n": f} for f in frames], "dones": [f == frames[-1] for f in frames]}
    metadata |= {"rewards": [1] * COUNT, "init_state": frames}
    steps = {"shift": {"feature": "action", "frames": shift}}
    episode, shown = changed(fps, new_fps, cut, metadata=metadata, transforms=steps)
    after = dict(episode.metadata)
    assert sum(after.pop("rewards")) >= min(cut[1], COUNT + min(0, shift)) - max(cut[0], shift)
    assert after == {
        "force": [[f, -f] for f in shown],
        "log": {"phase": list(map(str, shown))},
        "infos": [{"n": f} for f in shown],
        "dones": [False] * (len(shown) - 1) + [True],
        "init_state": frames,
    }


def test_a_list_that_is_only_as_long_as_the_cut_stays_whole():
    metadata = {"weights": list(range(30)), "rewards": list(range(COUNT))}
    episode, _ = changed(30, 15, (0, 30), metadata=metadata)
    assert episode.metadata == metadata | {"rewards": list(range(1, 60, 4))}
