import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

import robomill
from robomill.core.columns import to_matrix
from robomill.core.errors import SettingsError
from robomill.core.findings import Unreadable
from robomill.core.settings import load_settings
from robomill.core.settings.transforms import Transform
from robomill.ingest.transforms import apply_transform
from tests.kit import marks
from tests.kit.lerobot import FRONT, STATE, WRIST, write_lerobot
from tests.kit.motion import episode_of, late, write_demonstrations
from tests.kit.oracle import assert_stats, decode, read_json
from tests.kit.running import materialized, write_settings

TURNS = Rotation.random(50, random_state=0)
FORMS = {
    "quat_xyzw": TURNS.as_quat(),
    "quat_wxyz": TURNS.as_quat()[:, [3, 0, 1, 2]],
    "axis_angle": TURNS.as_rotvec(),
    "euler_xyz": TURNS.as_euler("xyz"),
    "euler_ZYZ": TURNS.as_euler("ZYZ"),
    "rot6d": np.hstack([TURNS.apply([1, 0, 0]), TURNS.apply([0, 1, 0])]),
    "rot6d_rows": TURNS.as_matrix().reshape(-1, 9)[:, :6],
}
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
NAMES = {"action": ["a", "b", "c", "d"]}


def applied(episode, kind, feature="action", **step):
    transform = Transform.model_validate({kind: {"feature": feature, **step}})
    return apply_transform(episode, transform, 0, range(len(episode.rows)))


def action_of(episode):
    return to_matrix(episode.rows["action"])


def shown(root, camera):
    files = sorted(root.glob(f"videos/{camera}/*/*.mp4"))
    return [marks.read_picture(picture) for file in files for picture in decode(file)[1]]


def rotated(episode, given, wanted, **step):
    return applied(episode, "rotation", **{"from": given, "to": wanted}, **step)


def test_select_orders_values_and_names_by_number_or_name():
    result = applied(episode_of(VALUES, names=NAMES), "select", dimensions=["-1", "a", 2])
    assert action_of(result).tolist() == VALUES[:, [3, 0, 2]].tolist()
    assert result.names == {"action": ["d", "a", "c"]}


def test_scale_changes_only_its_dimensions_and_does_not_round_whole_numbers():
    episode = episode_of(VALUES.astype(np.int16))
    result = applied(episode, "scale", dimensions=[1, 3], factor=[0.5, -1], offset=1)
    assert action_of(result).tolist() == (VALUES * [1, 0.5, 1, -1] + [0, 1, 0, 1]).tolist()
    assert action_of(result).dtype == np.float32


def test_swap_exchanges_values_and_leaves_the_names():
    result = applied(episode_of(VALUES, names=NAMES), "swap", dimensions=["a", -1])
    assert action_of(result).tolist() == VALUES[:, [3, 1, 2, 0]].tolist()
    assert list(result.names["action"]) == ["a", "b", "c", "d"]
    with pytest.raises(Unreadable, match="cannot exchange"):
        applied(episode_of(VALUES, names=NAMES), "swap", dimensions=["a", 0])


def test_binarize_does_not_hide_a_value_that_is_not_finite():
    episode = episode_of(np.array([[0.5], [0.51], [np.nan], [np.inf]]))
    result = applied(episode, "binarize", threshold=0.5, low=-1)
    np.testing.assert_equal(action_of(result)[:, 0], [-1, 1, np.nan, np.inf])


def test_clip_limits_each_dimension_and_hides_no_value_that_is_not_finite():
    episode = episode_of(np.array([[-3, 3, 3], [0.5, np.inf, np.nan]]))
    result = applied(episode, "clip", dimensions=[0, 1], low=[-1, 0], high=[1, 2])
    np.testing.assert_equal(action_of(result), [[-1, 2, 3], [0.5, np.inf, np.nan]])


@pytest.mark.parametrize(("given", "wanted"), list(itertools.product(FORMS, FORMS)))
def test_rotations_agree_with_scipy_both_ways(given, wanted):
    result = rotated(episode_of(FORMS[given]), given, wanted)
    values = action_of(result)
    if wanted.startswith("quat"):
        values = values * np.sign(np.vecdot(values, FORMS[wanted]))[:, None]
    np.testing.assert_allclose(values, FORMS[wanted], atol=1e-9)
    assert not result.findings


def test_a_rotation_takes_the_place_of_the_old_and_gets_names_of_its_own():
    names = ["x", "left_qx", "left_qy", "left_qz", "left_qw", "grip", "roll", "pitch", "yaw"]
    values = np.c_[np.full(50, 7), FORMS["quat_xyzw"], np.full(50, 9), FORMS["euler_xyz"]]
    episode = episode_of(values, names={"action": names})
    episode = rotated(episode, "quat_wxyz", "axis_angle", dimensions=[4, 1, 2, 3])
    episode = rotated(episode, "euler", "rot6d", dimensions=["roll", "pitch", "yaw"])
    assert episode.names["action"] == [
        "x",
        *(f"left_axis_angle_{axis}" for axis in "xyz"),
        "grip",
        *(f"rot6d_{at}" for at in range(6)),
    ]
    expected = np.c_[np.full(50, 7), FORMS["axis_angle"], np.full(50, 9), FORMS["rot6d"]]
    np.testing.assert_allclose(action_of(episode), expected, atol=1e-9)


def test_values_that_are_no_rotation_do_not_pass_in_silence():
    stretched = rotated(episode_of(2 * FORMS["quat_xyzw"]), "quat_xyzw", "rot6d")
    assert [finding.code for finding in stretched.findings] == ["rotation-inexact"]
    for form, bad in (("quat_xyzw", 0), ("rot6d", 1), ("axis_angle", np.nan)):
        values = FORMS[form].copy()
        values[7] = bad
        with pytest.raises(Unreadable, match="at frame 7"):
            rotated(episode_of(values), form, "euler_xyz")


@pytest.mark.parametrize(
    ("values", "form"),
    [
        (np.degrees(FORMS["euler_xyz"]), "euler_xyz"),
        (np.degrees(FORMS["axis_angle"]), "axis_angle"),
        (np.c_[FORMS["euler_xyz"], FORMS["quat_xyzw"][:, 0]], "quat_xyzw"),
    ],
)
def test_degrees_and_the_wrong_dimensions_are_no_rotation(values, form):
    with pytest.raises(Unreadable, match="Check `dimensions`"):
        rotated(episode_of(values), form, "rot6d")


def test_modality_stays_only_while_it_describes_the_columns():
    arm = {"start": 0, "end": 4}
    episode = episode_of(VALUES, VALUES, modality={"action": {"arm": arm | {"range": [0, 9]}}})
    assert applied(episode, "select", STATE, dimensions=[0]).modality == episode.modality
    assert applied(episode, "scale", factor=2).modality == {"action": {"arm": arm}}
    reordered = applied(episode, "select", dimensions=[1, 0, 2, 3])
    assert reordered.modality is None
    assert "modality.json is not carried" in reordered.notes[0]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("selct: {feature: action}", "did you mean 'select'"),
        ("select", "kind of step"),
        ("select: {feature: action, dimensions: []}", "at least one"),
        ("select: {feature: action, dimensions: '0, 1'}", "brackets"),
        ("scale: {feature: action}", "'factor', 'offset' or both"),
        ("swap: {feature: action, dimensions: [0, 1, 2]}", "give two"),
        ("clip: {feature: action, low: 1, high: 0}", "none below it"),
        ("binarize: {feature: action}", "threshold: Field required"),
        ("rotation: {feature: action, from: quat, to: rot6d}", "from: 'quat' is no form"),
        ("rotation: {feature: action, from: euler_xxy, to: rot6d}", "no form"),
        ("rotation: {feature: action, dimensions: [0], from: rot6d, to: euler}", "has 6 values"),
        ("shift: {feature: action, frames: 0.5}", "integer"),
        ("{shift: {feature: action, frames: 1}, python: a.py:b}", "exactly one"),
        ("python: lab.py", "file.py:function"),
    ],
)
def test_a_mistyped_step_is_explained(tmp_path, step, message):
    path = tmp_path / "robomill.yaml"
    path.write_text(f"sources:\n  lab:\n    path: lab\n    transforms:\n      - {step}\n")
    with pytest.raises(SettingsError, match=f"transforms.0.*{message}"):
        load_settings(path)


@pytest.mark.parametrize(
    "step",
    [
        {"select": {"feature": "action", "dimensions": [3]}},
        {"select": {"feature": "action", "dimensions": ["wrist"]}},
        {"select": {"feature": "action", "dimensions": [2, -1]}},
        {"scale": {"feature": "state", "factor": 2}},
        {"scale": {"feature": "action", "factor": [1, 2]}},
        {"rotation": {"feature": "action", "from": "rot6d", "to": "euler"}},
        {"shift": {"feature": "timestamp", "frames": 1}},
    ],
)
def test_a_step_that_fits_no_episode_is_the_settings_fault(tmp_path, step):
    report = robomill.check(write_lerobot(tmp_path / "in", cameras=()), transforms=[step])
    assert [(f.code, f.episode) for f in report.findings] == [("setting-wrong", None)]


def test_bounds_are_checked_on_what_comes_out(tmp_path):
    def spoil(episode, values):
        values["action"][:, 1] = np.nan
        values["action"][5, 0] = 50 if episode == 1 else 0

    source = write_lerobot(tmp_path / "in", cameras=(), columns=spoil)
    steps = [
        {"select": {"feature": "action", "dimensions": [0, 2]}},
        {"shift": {"feature": STATE, "frames": 2}},
        {"scale": {"feature": "action", "factor": 0.1}},
    ]
    errors = [f for f in robomill.check(source, transforms=steps).findings if f.severity == "error"]
    assert [(f.code, f.episode, f.frames) for f in errors] == [("action-out-of-range", 1, (5, 6))]


def test_the_shift_that_a_finding_proposes_cures_it(tmp_path):
    def delay(_, values):
        values[STATE] = late(values[STATE], 20)

    source = write_demonstrations(tmp_path / "in", change=delay)
    (finding,) = [f for f in robomill.check(source).findings if f.code == "state-lag"]
    steps = [{"shift": {"feature": STATE, "frames": -23}}]
    assert f"`transforms={steps}`" in finding.remedy
    cured = robomill.check(source, transforms=steps)
    assert "state-lag" not in {f.code for f in cured.findings}


@pytest.mark.parametrize("codec", ["h264", "png"])
def test_a_shifted_camera_shows_other_frames_and_the_rest_stay_with_their_rows(tmp_path, codec):
    source = write_lerobot(tmp_path / "in", codec=codec)
    for frames in (-3, 3):
        output = tmp_path / f"out{frames}"
        robomill.merge(
            [source], output, transforms=[{"shift": {"feature": FRONT, "frames": frames}}]
        )
        moved, rest = (
            [(take, at + first) for take, n in enumerate((9, 12, 7, 11), 1) for at in range(n)]
            for first in (max(0, -frames), max(0, frames))
        )
        assert shown(output, FRONT) == moved
        assert shown(output, WRIST) == rest
        states = np.array(pq.read_table(output / "data")[STATE].to_pylist())
        assert states.tolist() == [marks.states(take, at + 1)[at].tolist() for take, at in rest]


@pytest.mark.slow
def test_a_run_keeps_ids_and_sides_and_has_the_stats_of_what_comes_out(tmp_path):
    source = {"path": write_demonstrations(tmp_path / "in", 10)}
    valid = {"valid_datasets": {"default": {"fraction": 0.3}}}
    catalog = tmp_path / "build/catalog/episodes.parquet"
    materialized(write_settings(tmp_path, {"lab": source}, **valid))
    before = pq.read_table(catalog, columns=["id", "side"])
    rows = pq.read_table(tmp_path / "in/data")
    is_train = np.repeat(np.array(before["side"].to_pylist()) == "train", 240)
    steps = [
        {"select": {"feature": "action", "dimensions": [0, 1, 2, 5]}},
        {"scale": {"feature": "action", "dimensions": [0], "factor": 0.5, "offset": 0.1}},
        {
            "rotation": {
                "feature": STATE,
                "dimensions": [0, 1, 2],
                "from": "axis_angle",
                "to": "rot6d",
            }
        },
    ]
    materialized(write_settings(tmp_path, {"lab": source | {"transforms": steps}}, **valid))
    assert pq.read_table(catalog, columns=["id", "side"]) == before
    actions = np.array(rows["action"].to_pylist())[is_train][:, [0, 1, 2, 5]]
    actions[:, 0] = np.float32(actions[:, 0] * 0.5 + 0.1)
    stats = read_json(tmp_path / "build/training/train/default/meta/stats.json")
    assert_stats(stats["action"], actions)
    assert len(stats[STATE]["mean"]) == 9
    for file in ("manifest.json", "report/report.json"):
        written = read_json(tmp_path / "build" / file)
        assert written["sources"]["lab"]["transforms"] == steps
    manifest = tmp_path / "build/manifest.json"
    assert read_json(manifest)["version"] == robomill.run(manifest).version
