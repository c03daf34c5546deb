import os
import sys

import av
import pytest

from benchmarks.measure import Failed, Usage, disk_mb, measure
from benchmarks.project import Project
from benchmarks.rows import Figure, Row, whole
from benchmarks.workloads.sessions import write_session
from benchmarks.workloads.short_episodes import write_short_episodes


@pytest.mark.parametrize(
    ("row", "ratio", "met"),
    [
        (Row("job", Figure(1), Figure(4), at_most=0.25), "0.25x", "yes"),
        (Row("job", Figure(1.1), Figure(4), at_most=0.25), "0.275x", "**no**"),
        (Row("job", Figure(1), Figure(-4), at_most=0.25), "nanx", "**no**"),
        (Row("job", Figure(3), Figure(2)), "1.5x", ""),
        (whole("job", Usage(10, 900), under_mb=1000), "", "yes"),
        (whole("job", Usage(10, 1100), under_mb=1000), "", "**no**"),
    ],
)
def test_the_figures_decide_whether_a_target_is_met(row, ratio, met):
    cells = [cell.strip() for cell in str(row).split("|")[1:-1]]
    assert (cells[3], cells[5]) == (ratio, met)


@pytest.mark.slow
def test_memory_is_summed_over_processes():
    hold = "import os, time; child = os.fork(); held = b'x' * 10**8; time.sleep(2)"
    usage = measure(sys.executable, "-c", f"{hold}; child and os.wait()")
    assert 200 < usage.peak_mb < 300


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(Failed, match="status 1:\nno room"):
        measure(sys.executable, "-c", "raise SystemExit('no ' + 'room')")


def test_a_linked_file_takes_its_room_once(tmp_path):
    (tmp_path / "first").write_bytes(os.urandom(2_000_000))
    os.link(tmp_path / "first", tmp_path / "linked")
    (tmp_path / "other").write_bytes(os.urandom(1_000_000))
    assert disk_mb(tmp_path) == pytest.approx(3, abs=0.1)


def _pictures(dataset):
    (video,) = dataset.glob("videos/*/*/*.mp4")
    with av.open(str(video)) as file:
        return [frame.to_ndarray().tobytes() for frame in file.decode(video=0)]


def test_a_session_shows_the_pictures_of_its_original_in_its_own_order(tmp_path):
    write_short_episodes(original := tmp_path / "original", 3)
    one, other = (_pictures(write_session(original, tmp_path, number)) for number in (0, 1))
    assert one != other
    assert sorted(one) == sorted(other) == sorted(_pictures(original))


@pytest.mark.slow
def test_an_added_session_is_new_work(tmp_path):
    write_short_episodes(original := tmp_path / "original", 10)
    write_session(original, tmp_path / "sessions", 0)
    project = Project(tmp_path, tmp_path / "sessions/*")
    project.first_run()
    write_session(original, tmp_path / "sessions", 1)
    project.run_after_change()
    assert project.catalog("status") == ["kept"] * 20
    videos = project.output.glob("merged/default/videos/*/*/*.mp4")
    assert len({video.stat().st_ino for video in videos}) == 2
    with pytest.raises(Failed, match="made no version"):
        project.run_after_change()
