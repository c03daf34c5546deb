import json

import h5py
import pytest

import robomill
from tests.kit.formats import write_robomimic
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import assert_sound
from tests.kit.running import materialize, materialized, write_settings


@pytest.fixture
def demos(tmp_path):
    """The first succeeded, the second failed, and the third does not say."""
    path = write_robomimic(tmp_path / "a.hdf5")
    with h5py.File(path, "r+") as file:
        file["data/demo_0"].attrs["success"], file["data/demo_2"].attrs["success"] = True, False
    return path


def _statuses(path, **options):
    return [row.status for row in robomill.episodes(path, **options)]


def test_the_filter_keeps_what_it_is_true_for(tmp_path, demos):
    assert _statuses(demos, filter="success") == ["kept", "filtered", "filtered"]
    assert _statuses(demos, filter="'episode-failed' IN codes") == ["filtered", "kept", "filtered"]
    condition = "success IS NOT false AND seconds BETWEEN 0.42 AND 60  -- Not the short one."
    run = materialized(write_settings(tmp_path, {"a": demos}, filter=condition))
    assert assert_sound(tmp_path / "build/merged/default") == [1]
    assert run.assets["catalog"]["filtered"] == 2
    for wrong, words in (("side = 'train'", "side"), ("false", "No episode"), ("a b", "filter: ")):
        with pytest.raises(robomill.SettingsError, match=words):
            _statuses(demos, filter=wrong)


def test_a_fault_in_a_filtered_episode_closes_no_gate_unless_the_filter_cannot_tell(demos):
    with h5py.File(demos, "r+") as file:
        file["data/demo_2/actions"][3] = 9
    assert robomill.check(demos, filter="success IS NOT false").passed
    with h5py.File(demos, "r+") as file:
        del file["data/demo_2/actions"]
    assert not robomill.check(demos, filter="smoothness < 1e9").passed


def test_a_warning_can_be_raised_or_ignored(tmp_path, demos):
    def failed(**options):
        report = robomill.check(demos, **options)
        return report.passed, [f.severity for f in report.findings if f.code == "episode-failed"]

    assert failed() == (True, ["warning"])
    assert failed(severity={"episode-failed": "ignore"}) == (True, [])
    raised = {"severity": {"episode-failed": "error"}}
    assert failed(**raised) == (False, ["error"])
    run = materialize(write_settings(tmp_path, {"a": demos}, **raised))
    assert run.failed_checks == {("source/a", "data_integrity"), ("validation_report", "passed")}
    materialized(write_settings(tmp_path, {"a": demos}, on_invalid="quarantine", **raised))
    assert assert_sound(tmp_path / "build/merged/default") == [1, 3]


def test_raised_warnings_from_comparisons_count_too(tmp_path):
    def constant(_, values):
        values["action"][:, 0] = 0

    paths = [write_lerobot(tmp_path / name, [9, 9], cameras=(), columns=constant) for name in "ab"]
    options = {"on_invalid": "quarantine", "severity": {"duplicate-episode": "error"}}
    assert _statuses(paths, **options) == ["kept", "kept", "quarantined", "quarantined"]
    options["severity"] = {"constant-dimension": "error"}
    assert not robomill.check(paths[0], **options).passed


@pytest.mark.parametrize(
    ("severity", "words"),
    [
        ({"timestamp-gap": "warning"}, "cannot be lowered"),
        ({"action-not-finite": "ignore"}, "cannot be lowered"),
        ({"idle_ends": "ignore"}, "did you mean 'idle-ends'"),
        ({"idle-ends": "off"}, "'ignore'"),
    ],
)
def test_an_error_cannot_be_lowered(demos, severity, words):
    with pytest.raises(robomill.SettingsError, match=words):
        robomill.check(demos, severity=severity)


@pytest.mark.parametrize("transforms", [[], [{"scale": {"feature": "action", "factor": 0.5}}]])
def test_the_filter_sees_the_edit_of_a_damaged_episode(tmp_path, transforms):
    def gap(episode, values):
        values["timestamp"][4:] += episode

    source, edits = write_lerobot(tmp_path / "a", [9, 9], cameras=(), columns=gap), tmp_path / "e"
    edits.write_text(json.dumps({robomill.episodes(source)[1].id: {"success": False, "task": "x"}}))
    options = {"edits": edits, "transforms": transforms, "filter": "success IS NOT false"}
    row = robomill.episodes(source, **options)[1]
    assert (row.success, row.task, row.status) == (False, "x", "filtered")


def test_an_episode_is_not_kept_because_the_filter_left_its_twin_out(tmp_path):
    paths = [write_lerobot(tmp_path / name, [9, 9], cameras=()) for name in "ab"]
    options = {"severity": {"duplicate-episode": "error"}, "filter": "success OR episode = 0"}
    assert _statuses(paths, **options) == ["kept", "filtered", "quarantined", "filtered"]


def test_a_code_that_all_episodes_of_a_source_have_is_in_the_row_of_each(tmp_path):
    blank = write_lerobot(tmp_path / "a", [9, 9], cameras=(), tasks=["-"])
    paths = [blank, write_lerobot(tmp_path / "b", [9], 5, cameras=())]
    assert _statuses(paths, filter="'task-blank' NOT IN codes") == ["filtered", "filtered", "kept"]
    assert [f.episode for f in robomill.check(blank).findings if f.code == "task-blank"] == [None]
