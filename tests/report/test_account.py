"""What the report says went in and came out, and that no old page looks current."""

import pytest

import robomill
from tests.kit.formats import write_robomimic
from tests.kit.lerobot import FRONT, video_file, write_lerobot
from tests.kit.oracle import read_json
from tests.kit.running import write_settings


def _page(folder):
    return (folder / "index.html").read_text()


def test_an_unreadable_file_is_not_counted_as_one_episode(tmp_path, cli):
    (tmp_path / "in").mkdir()
    write_robomimic(tmp_path / "in/good.hdf5")
    (tmp_path / "in/cut.hdf5").write_bytes((tmp_path / "in/good.hdf5").read_bytes()[:3000])
    flags = ("--on-invalid", "quarantine", "--fps", 20, "--set", "exclude_episodes=[2]")
    done = cli("merge", tmp_path / "in", "-o", tmp_path / "out", *flags)
    for text in (done.out, _page(tmp_path / "out.report")):
        assert "3 episodes, 29 frames, and 1 unreadable recording" in text
        assert "2 episodes, 17 frames" in text
        assert "1 recording that could not be read, with an unknown number of episodes" in text
        assert "1 episode: excluded" in text
    report = read_json(tmp_path / "out.report/report.json")
    assert [(i["recording"], i["reason"], i["episodes"]) for i in report["left_out"]] == [
        ("good.hdf5", "excluded", [2]),
        ("cut.hdf5", "quarantined", []),
    ]
    assert not any(finding["blocks"] for finding in report["findings"])


def test_the_report_of_a_repair_has_what_it_dropped(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", per_file=1, cameras=[FRONT])
    video_file(source, 1).unlink()
    assert cli("repair", source, "-o", tmp_path / "out").code == 0
    page, report = _page(tmp_path / "out.report"), read_json(tmp_path / "out.report/report.json")
    assert "Every episode passed" not in page
    assert ("1 episode: beyond repair" in page, "Episode 1 is left out" in page) == (True, True)
    assert (report["seen"]["episodes"], report["embodiments"]["default"]["episodes"]) == (4, 3)


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (["nowhere"], "does not exist"),
        (["--fps", "fast"], "not a valid float"),
        (["--colour"], "No such option"),
        (["--set", "fsp=3"], "unknown key"),
    ],
)
def test_a_refused_merge_replaces_the_page_until_the_next_good_one(tmp_path, cli, wrong, reason):
    source, folder = write_lerobot(tmp_path / "a", [5], cameras=()), tmp_path / "out.report"
    assert cli("merge", source, *wrong, "-o", tmp_path / "out").code == 2
    assert not folder.exists()
    cli("merge", source, "-o", tmp_path / "out")
    passed = _page(folder)
    for _ in range(2):
        assert cli("merge", source, *wrong, "-o", tmp_path / "out").code == 2
    assert ("Passed" in _page(folder), reason in _page(folder)) == (False, True)
    assert (folder / "earlier.html").read_text() == passed
    cli("merge", source, "-o", tmp_path / "out")
    assert (_page(folder), (folder / "earlier.html").exists()) == (passed, False)


def test_a_refused_call_from_python_does_so_too(tmp_path):
    robomill.merge(write_lerobot(tmp_path / "a", [5], cameras=()), tmp_path / "out")
    with pytest.raises(robomill.SettingsError):
        robomill.merge(tmp_path / "gone", tmp_path / "out")
    assert "Nothing is at" in _page(tmp_path / "out.report")


def test_a_page_that_robomill_did_not_write_is_left_alone(tmp_path, cli):
    (tmp_path / "out.report").mkdir()
    for name in ("index.html", "report.json"):
        (tmp_path / "out.report" / name).write_text("mine")
    assert cli("merge", "nowhere", "-o", tmp_path / "out").code == 2
    assert _page(tmp_path / "out.report") == "mine"


@pytest.mark.slow
def test_a_refused_run_replaces_the_page_even_if_the_settings_cannot_be_read(tmp_path, cli):
    write_lerobot(tmp_path / "a", [5], cameras=())
    settings, folder = write_settings(tmp_path, {"a": "a"}), tmp_path / "build/report"
    good = settings.read_text()
    assert cli("run", "-c", settings).code == 0
    passed = _page(folder)
    (tmp_path / "other.yaml").write_text("sources: [")
    assert (cli("run", "-c", tmp_path / "other.yaml").code, _page(folder)) == (2, passed)
    for text, reason in (("sources: [", "Cannot read"), ("sources: {a: gone}", "nothing is at")):
        settings.write_text(text)
        assert cli("run", "-c", settings).code == 2
        assert ("Passed" in _page(folder), reason in _page(folder)) == (False, True)
    settings.write_text(good)
    assert (cli("run", "-c", settings).code, _page(folder)) == (0, passed)
