"""Edits, exclusions and the split follow an episode, or the run stops."""

import shutil

import numpy as np
import pytest

import robomill
from robomill.catalog.segments import segment_id
from robomill.stages.project import open_project
from tests.kit.lerobot import STATE
from tests.kit.motions import (
    FRAMES,
    OTHER_KEYS,
    WIDER,
    halved,
    run_steps,
    write_edits,
    write_motions,
)
from tests.kit.oracle import read_json, rows_of, tasks_of
from tests.kit.running import write_settings

DROP = {"drop": True}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder with four episodes in in/monday, and their ids."""
    monkeypatch.chdir(tmp_path)
    write_motions(tmp_path / "in/monday", [0, 1, 2, 3])
    return [row.id for row in robomill.episodes(tmp_path / "in")]


def _judged(folder, source=(), **more):
    """Return the verdict, and the seeds of what it keeps."""
    project = open_project(write_settings(folder, {"a": {"path": "in", **dict(source)}}, **more))
    with project.workspace.locked():
        verdict = project.verdict()
    kept = verdict.catalog.kept("default")
    recorded = [rows_of(episode.part.shard.files.path) for episode in kept]
    pairs = zip(kept, recorded, strict=True)
    return verdict, [int(rows["seed"][rows["episode_index"] == e.number][0]) for e, rows in pairs]


def _kept(folder, source=(), **more):
    verdict, seeds = _judged(folder, source, **more)
    assert verdict.passed, verdict.blocking
    return seeds


def _stops(folder, source=(), **more):
    return [finding.code for finding in _judged(folder, source, **more)[0].blocking]


def _seeds(dataset):
    return list(dict.fromkeys(rows_of(dataset)["seed"].tolist()))


def _rewritten(folder, seeds, name="monday", **options):
    shutil.rmtree(folder / "in")
    write_motions(folder / "in" / name, seeds, **options)


@pytest.mark.parametrize("way", ["edit", "id", "number"])
@pytest.mark.parametrize(
    ("keys", "rewrite"),
    [
        (WIDER, None),
        (OTHER_KEYS, None),
        ({}, {}),
        (WIDER, {"name": "renamed"}),
        ({"action": ["hand"]}, {}),
        ({}, {"change": halved, "name": "converted"}),
    ],
)
@pytest.mark.varied
def test_a_dropped_episode_stays_out(tmp_path, lab, way, keys, rewrite):
    given = {"edit": {}, "id": {"exclude_episodes": [lab[2]]}, "number": {"exclude_episodes": [2]}}
    write_edits(tmp_path, {lab[2]: DROP} if way == "edit" else {})
    assert _kept(tmp_path, given[way]) == [0, 1, 3]
    wanted = [0, 1, 3]
    if rewrite is not None:
        _rewritten(tmp_path, [2, 9, 3, 0], **rewrite)
        wanted = [9, 3, 0]
    for _ in range(2):
        assert _kept(tmp_path, given[way] | keys) == wanted


def test_an_edit_that_is_made_after_the_id_changed_holds_too(tmp_path, lab):
    _kept(tmp_path)
    _kept(tmp_path, OTHER_KEYS)
    write_edits(tmp_path, {lab[0]: DROP, lab[1]: {"frames": [2, 9], "task": "wipe"}})
    run_steps(write_settings(tmp_path, {"a": {"path": "in", **WIDER}}))
    merged = tmp_path / "build/merged/default"
    assert _seeds(merged) == [1, 2, 3]
    assert rows_of(merged)[STATE][:8, 1].tolist() == [*range(2, 9), 0]
    assert tasks_of(merged)[6:8] == ["wipe", "pick"]


def test_a_version_is_built_again_as_it_was_followed(tmp_path, lab):
    rule = {"valid_datasets": {"default": {"fraction": 0.5}}}
    write_edits(tmp_path, {lab[0]: DROP})
    _kept(tmp_path, {"exclude_episodes": [1]}, **rule)
    _rewritten(tmp_path, [3, 2, 1, 0, *range(4, 12)])
    source = {"path": "in", "exclude_episodes": [1], **WIDER}
    run_steps(write_settings(tmp_path, {"a": source}, **rule))
    version = read_json(tmp_path / "build/manifest.json")["version"]
    (tmp_path / "build/.robomill/history.parquet").unlink()
    run_steps(tmp_path / "build/versions" / version / "manifest.json")
    assert read_json(tmp_path / "build/manifest.json")["version"] == version
    assert _seeds(tmp_path / "build/merged/default") == [3, 2, *range(4, 12)]


@pytest.mark.slow
def test_the_split_stays_through_other_keys_and_later_copies(tmp_path):
    def sides(keys=()):
        verdict, seeds = _judged(tmp_path, keys, valid_datasets={"default": {"fraction": 0.5}})
        return set(zip(seeds, verdict.table["side"].to_pylist(), strict=True))

    write_motions(tmp_path / "in/monday", range(20))
    first = sides()
    assert {side for _, side in first} == {"train", "valid"}
    write_motions(tmp_path / "in/copies", range(20), halved)
    assert first == sides() == sides(WIDER) == sides(OTHER_KEYS)


def test_a_drop_that_matches_nothing_stops_the_run_until_it_is_called_gone(tmp_path, lab):
    write_edits(tmp_path, {lab[2]: DROP})
    assert _stops(tmp_path, WIDER) == ["edit-unmatched"]
    (finding,) = _judged(tmp_path, WIDER)[0].blocking
    assert finding.fixes[0].changes[0].value == [lab[2]]
    assert _kept(tmp_path, WIDER, gone_episodes=[lab[2]]) == [0, 1, 2, 3]
    assert _kept(tmp_path, gone_episodes=[lab[2]]) == [0, 1, 3]


@pytest.mark.parametrize("given", [{}, {"exclude_episodes": [1]}])
def test_an_episode_that_is_known_to_be_gone_stops_nothing_and_cannot_return(tmp_path, lab, given):
    write_edits(tmp_path, {} if given else {lab[1]: DROP})
    _kept(tmp_path, given)
    _rewritten(tmp_path, [0, 2, 3])
    write_motions(tmp_path / "in/tuesday", [7])
    assert _kept(tmp_path, given) == [0, 2, 3, 7]
    write_motions(tmp_path / "in/wednesday", [1])
    assert _kept(tmp_path, given | WIDER) == [0, 2, 3, 7]


@pytest.mark.parametrize(
    ("rewrite", "keys"), [({"frames": slice(3, None)}, {}), ({"name": "x"}, OTHER_KEYS)]
)
def test_where_it_may_be_a_new_episode_every_run_asks(tmp_path, lab, rewrite, keys):
    write_edits(tmp_path, {lab[2]: DROP})
    _kept(tmp_path)
    _rewritten(tmp_path, [0, 1, 2], **rewrite)
    assert _stops(tmp_path, keys) == _stops(tmp_path, keys) == ["edit-unmatched"]
    now = [row["id"] for row in _judged(tmp_path, keys)[0].table.to_pylist()]
    write_edits(tmp_path, {now[2]: DROP})
    assert _kept(tmp_path, keys) == [0, 1]


@pytest.mark.parametrize("edit", [DROP, {"frames": [2, 9]}])
def test_only_a_decision_about_the_new_episode_is_an_answer(tmp_path, lab, edit):
    write_edits(tmp_path, {lab[2]: edit})
    _kept(tmp_path)
    _rewritten(tmp_path, [0, 1, 2], frames=slice(3, None))
    now = _judged(tmp_path)[0].table["id"][2].as_py()
    for other in ({"reviewed": True}, {"task": "wipe"}, {"labels": {"slip": [0, 1]}}):
        write_edits(tmp_path, {lab[2]: edit, now: other})
        assert _stops(tmp_path) == ["edit-unmatched"]
    for answer in (edit, DROP):
        write_edits(tmp_path, {lab[2]: edit, now: answer})
        assert _stops(tmp_path) == []


def test_an_excluded_file_is_followed_when_the_files_are_renumbered(tmp_path):
    def record(*seeds):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        for number, seed in enumerate(seeds):
            write_motions(tmp_path / f"in/take_{number}", [seed])

    given = {"exclude_episodes": ["take_1"]}
    record(0, 1, 2)
    assert _kept(tmp_path, given) == [0, 2]
    record(1, 2)
    assert _kept(tmp_path, given) == [2]
    record(0, 2)
    verdict, kept = _judged(tmp_path, given)
    assert (kept, [f.code for f in verdict.findings if f.fixes][:1]) == (
        [0, 2],
        ["excluded-by-position"],
    )


def test_excluding_one_of_two_copies_never_takes_the_other(tmp_path):
    for name in ("first", "second"):
        write_motions(tmp_path / "in" / name, [0, 1])
    given = {"exclude_episodes": {"second": [0]}}
    assert _kept(tmp_path, given) == _kept(tmp_path, given) == [0, 1, 1]
    write_motions(tmp_path / "in/second", [1])
    assert _kept(tmp_path, given) == [0, 1, 1]


def test_a_drop_holds_for_each_source_that_reads_the_recording(tmp_path, lab):
    sources = {"a": "in", "b": {"path": "in", "embodiment": "hand", **OTHER_KEYS}}
    write_edits(tmp_path, {lab[2]: DROP})
    rows = robomill.episodes(write_settings(tmp_path, sources))
    assert [(row.source, row.episode) for row in rows if row.reason] == [("a", 2), ("b", 2)]
    write_edits(tmp_path, {lab[2]: DROP, rows[6].id: {"drop": False}})
    assert [row.source for row in robomill.episodes() if row.status == "excluded"] == ["a"]


def test_a_hash_names_its_episode_also_after_it_changed(tmp_path, lab):
    write_edits(tmp_path, {lab[1]: {"frames": [2, 9]}})
    shown = _judged(tmp_path)[0].table["episode_hash"].to_pylist()
    write_edits(tmp_path, {shown[1]: DROP, shown[3].upper(): DROP})
    assert _kept(tmp_path) == [0, 2]
    write_edits(tmp_path, {shown[1]: {"frames": [0, 4]}})
    assert _stops(tmp_path) == ["edit-unmatched"]


@pytest.mark.parametrize("to", [None, "lerobot_v21", "rlds", "robomimic", "zarr", "aloha"])
@pytest.mark.varied
def test_edits_follow_into_our_own_output_and_hold_once(tmp_path, lab, to):
    edits = {lab[0]: DROP, lab[1]: {"frames": [4, 20]}, lab[2]: {"frames": [2, 22]}}
    write_edits(tmp_path, edits)
    first = robomill.export("in", "first", to) if to else robomill.merge("in", "first")
    assert (first.episodes, first.frames) == (3, 16 + 20 + FRAMES)
    assert robomill.merge("first", "second").frames == first.frames
    write_edits(tmp_path, edits | {lab[1]: {"frames": [6, 23]}, lab[2]: DROP})
    frames = rows_of(robomill.merge("second", "third").path)[STATE][:, :2].tolist()
    assert frames == [[1, n] for n in range(6, 20)] + [[3, n] for n in range(FRAMES)]


def test_a_cut_is_placed_in_a_resampled_copy(tmp_path, lab):
    robomill.merge("in", "slow", resample=10)
    write_edits(tmp_path, {lab[0]: {"frames": [4, 19]}})
    rows = rows_of(robomill.merge("slow", "cut").path)
    np.testing.assert_array_equal(rows[STATE][rows["seed"] == 0, 1], [6, 9, 12, 15, 18])


def test_our_own_output_is_split_as_its_sources_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_motions(tmp_path / "in", range(20))
    robomill.merge(robomill.merge("in", "slow", resample=15).path, "slower", resample=5)
    rule = {"valid_datasets": {"default": {"fraction": 0.5}}}
    original, derived = ([r.side for r in robomill.episodes(p, **rule)] for p in ("in", "slower"))
    assert original == derived


@pytest.mark.parametrize("name", ["edits.yml", "Edits.yaml", "edits.yaml.txt"])
def test_an_edits_file_of_nearly_the_right_name_stops_the_run(tmp_path, lab, name):
    write_edits(tmp_path, {lab[0]: DROP}).rename(name)
    with pytest.raises(robomill.CheckFailed, match=name):
        robomill.merge("in", "out")
    assert _stops(tmp_path) == ["setting-wrong"]


def test_a_number_whose_episode_is_gone_asks_before_it_lets_a_new_one_pass(tmp_path, lab):
    given = {"exclude_episodes": [3]}
    _kept(tmp_path, given)
    _rewritten(tmp_path, [5, 6, 7, 8], "tuesday")
    assert _stops(tmp_path, given) == _stops(tmp_path, given) == ["setting-wrong"]
    same, other = (own.changes[0].value for own in _judged(tmp_path, given)[0].blocking[0].fixes)
    assert _kept(tmp_path, {"exclude_episodes": same}) == [5, 6, 7]
    assert _kept(tmp_path, {"exclude_episodes": other}) == [5, 6, 7, 8]


def _left_out(folder, sources):
    """The sources and numbers of what is left out, or the codes that stop the run."""
    project = open_project(write_settings(folder, sources))
    with project.workspace.locked():
        verdict = project.verdict()
    places = [(source, number) for source, _, number, *_ in verdict.catalog.left_out]
    return [finding.code for finding in verdict.blocking] or places


def test_a_number_keeps_its_meaning_when_its_source_is_renamed(tmp_path, lab):
    source = {"path": "in", "exclude_episodes": [2]}
    assert _left_out(tmp_path, {"a": source}) == [("a", 2)]
    _rewritten(tmp_path, [1, 2, 3])
    assert _left_out(tmp_path, {"a": source}) == [("a", 1)]
    assert _left_out(tmp_path, {"b": source}) == _left_out(tmp_path, {"b": source}) == [("b", 1)]


@pytest.mark.parametrize("meanwhile", ["source out", "typo", "two files fit"])
@pytest.mark.parametrize("name", ["a", "renamed"])
@pytest.mark.varied
def test_an_entry_keeps_its_meaning_through_a_run_that_does_not_apply_it(tmp_path, meanwhile, name):
    def record(*seeds):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        for number, seed in enumerate(seeds):
            write_motions(tmp_path / f"in/x/take_{number}", [seed])

    def kept(sources):
        run_steps(write_settings(tmp_path, sources | {"b": "other"}))
        return _seeds(tmp_path / "build/merged/default")

    source = {"path": "in", "exclude_episodes": ["take_1"]}
    write_motions(tmp_path / "other", [7])
    record(0, 1, 2)
    assert kept({"a": source}) == [0, 2, 7]
    if meanwhile == "source out":
        assert kept({}) == [7]
        assert read_json(tmp_path / "build/manifest.json")["followed"]["pins"] == {}
    else:
        write_motions(tmp_path / "in/y/take_1", [8])
        typed = {"exclude_episodes": ["tkae_1"]} if meanwhile == "typo" else {}
        assert _left_out(tmp_path, {"a": source | typed}) == ["setting-wrong"]
    record(1, 2)
    assert kept({name: source}) == [2, 7]


@pytest.mark.parametrize("away", ["source", "recording"])
@pytest.mark.parametrize("way", ["edit", "id", "number"])
def test_what_comes_back_changed_is_asked_about_as_if_it_had_stayed(tmp_path, lab, way, away):
    write_motions(tmp_path / "in/tuesday", [6])
    write_motions(tmp_path / "other", [7])
    write_edits(tmp_path, {lab[2]: DROP} if way == "edit" else {})
    entries = {"edit": [], "id": [lab[2]], "number": [2]}[way]
    sources = {"a": {"path": "in", "exclude_episodes": entries}, "b": "other"}
    assert _left_out(tmp_path, sources) == [("a", 2)]
    shutil.rmtree(tmp_path / "in/monday")
    assert _left_out(tmp_path, {"b": "other"} if away == "source" else sources) == []
    write_motions(tmp_path / "in/monday", [0, 1, 2, 3], frames=slice(3, None))
    code = "edit-unmatched" if way == "edit" else "setting-wrong"
    assert _left_out(tmp_path, sources) == _left_out(tmp_path, sources) == [code]


def test_a_number_keeps_its_meaning_when_its_recording_is_named_or_renamed(tmp_path, lab):
    assert _kept(tmp_path, {"exclude_episodes": [2]}) == [0, 1, 3]
    for name in ("monday", "renamed"):
        _rewritten(tmp_path, [1, 2, 3], name)
        write_motions(tmp_path / "in/tuesday", [5, 6, 7])
        assert _kept(tmp_path, {"exclude_episodes": {name: [2], "tuesday": [2]}}) == [1, 3, 5, 6]


def test_a_number_that_is_listed_anew_means_the_present_episode(tmp_path, lab):
    source = {"path": "in", "exclude_episodes": [2]}
    _left_out(tmp_path, {"a": source})
    _rewritten(tmp_path, [1, 2, 3])
    assert _left_out(tmp_path, {"b": "in"}) == []
    assert _left_out(tmp_path, {"b": source}) == [("b", 2)]
    assert _left_out(tmp_path, {"a": source}) == [("a", 2)]


@pytest.mark.parametrize("entry", [0, "0-1", "monday"])
def test_an_excluded_episode_does_not_return_in_another_source(tmp_path, entry):
    write_motions(tmp_path / "in/monday", [0, 1])
    write_motions(tmp_path / "in/tuesday", [2])
    write_motions(tmp_path / "other/friday", [5])
    given = [entry] if entry == "monday" else {"monday": [entry]}
    sources = {"a": {"path": "in", "exclude_episodes": given}, "b": {"path": "other"}}
    assert ("a", 0) in _left_out(tmp_path, sources)
    (tmp_path / "in/monday").rename(tmp_path / "other/monday")
    assert set(_left_out(tmp_path, sources)) == {"setting-wrong"}


def test_a_segment_that_is_excluded_under_the_wrong_source_stops_the_run(tmp_path, lab):
    write_motions(tmp_path / "other", [7])
    write_edits(tmp_path, {lab[1]: {"segments": [{"frames": [0, 9]}, {"frames": [9, 20]}]}})
    wrong = {"path": "other", "exclude_episodes": [segment_id(lab[1], [0, 9])]}
    assert _left_out(tmp_path, {"a": "in", "b": wrong}) == ["setting-wrong"]


@pytest.mark.parametrize("digits", [16, 32])
def test_edits_under_a_hash_follow_into_our_own_output(tmp_path, lab, digits):
    halving = [{"scale": {"feature": "action", "factor": 0.5}}]
    names = [row.episode_hash[:digits] for row in robomill.episodes("in", transforms=halving)]
    write_edits(tmp_path, {names[0]: DROP, names[1]: {"frames": [4, 20]}})
    first = robomill.merge("in", "first", transforms=halving)
    assert robomill.merge("first", "second").frames == first.frames == 16 + 2 * FRAMES
    write_edits(tmp_path, {names[0]: DROP, names[1]: DROP})
    assert _seeds(robomill.merge("second", "third").path) == [2, 3]


def test_steps_that_our_own_output_has_behind_it_never_run_twice(tmp_path, lab):
    doubled, raised = ({"scale": {"feature": "grip", key: 2}} for key in ("factor", "offset"))
    recorded = rows_of(tmp_path / "in/monday")["grip"][:FRAMES]
    write_edits(tmp_path, {lab[0]: {"transforms": [doubled]}})
    robomill.merge("in", "first")
    write_edits(tmp_path, {lab[0]: {"transforms": [doubled, raised]}})
    for source, target in (("first", "second"), ("second", "third")):
        grip = rows_of(robomill.merge(source, target).path)["grip"][:FRAMES]
        assert grip.ravel() == pytest.approx(2 * recorded.ravel() + 2)
    edits = write_edits(tmp_path, {lab[0]: {"transforms": [raised, doubled]}})
    findings = robomill.check("first", edits=edits).findings
    assert [finding.code for finding in findings if finding.blocks] == ["edit-unmatched"]


def test_steps_are_not_skipped_for_a_recording_that_was_merged_with_its_changed_copy(tmp_path, lab):
    raised = {"scale": {"feature": "grip", "offset": 2}}
    edits = write_edits(tmp_path, {lab[0]: {"transforms": [raised]}})
    robomill.merge("in", "first")
    robomill.merge(["in", "first"], "both_changed")
    edits = edits.rename(tmp_path / "later.yaml")
    robomill.merge(["in", "first"], "one_changed")
    assert robomill.check("both_changed", edits=edits).passed
    findings = robomill.check("one_changed", edits=edits).findings
    assert {finding.code for finding in findings if finding.blocks} == {"edit-unmatched"}
