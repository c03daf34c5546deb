"""tests/stored/parts-0.2.tar.xz holds six generated takes of three files each, and the catalog of
commit 200fc32, to which each file was an episode.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from robomill.stages.project import open_project
from tests.kit.motions import run_steps

SETTINGS = Path("robomill.yaml")


@pytest.fixture
def ids(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "stored/parts-0.2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    (old,) = Path("build/versions").iterdir()
    return {row["recording"][:-5]: row["id"] for row in catalog(old)}


def catalog(folder=Path("build")):
    return pq.read_table(folder / "catalog/episodes.parquet").to_pylist()


def edit(edits):
    Path("edits.yaml").write_text(json.dumps(edits))


def blocking():
    return [finding.code for finding in open_project(SETTINGS).verdict().blocking]


@pytest.mark.slow
def test_a_take_is_dropped_and_trains_if_one_of_its_parts_did(ids):
    edit({ids["take2_1"]: {"drop": True}, ids["take4_2"]: {"task": "pour"}})
    for settings in (SETTINGS, SETTINGS, Path("build/manifest.json")):
        run_steps(settings)
        rows = catalog()
        assert [row["status"] == "kept" for row in rows] == [True, False, *[True] * 4]
        assert [row["side"] for row in rows] == ["valid", None, "train", "valid", "train", "train"]
        assert ["pour" in str(row) for row in rows] == [number == 3 for number in range(6)]


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"take1_0": {"frames": [3, 12]}}, "one file of a split log"),
        ({"take1_2": {"frames": [3, 12]}}, "one file of a split log"),
        ({"take1_0": {"task": "pour"}, "take1_1": {"task": "stir"}}, "now parts of this take"),
    ],
)
def test_an_edit_that_fits_only_a_part_stops_the_run(ids, edits, cause):
    edit({ids[name]: own for name, own in edits.items()})
    (finding,) = open_project(SETTINGS).verdict().blocking
    assert (finding.code, cause in finding.problem) == ("edit-unmatched", True)


@pytest.mark.slow
def test_parts_that_are_kept_apart_stay_as_they_were_until_they_are_joined(ids):
    joined, before = SETTINGS.read_text(), catalog(next(Path("build/versions").iterdir()))
    edit({ids["take2_1"]: {"drop": True}})
    SETTINGS.write_text(joined.replace("fps:", "join_parts: false, fps:"))
    run_steps(SETTINGS)
    before[4]["side"] = None
    assert [(r["id"], r["side"]) for r in catalog()] == [(r["id"], r["side"]) for r in before]
    SETTINGS.write_text(joined)
    assert blocking() == ["edit-unmatched"]


def test_its_version_is_built_again_with_the_parts_apart(ids):
    (old,) = Path("build/versions").iterdir()
    verdict = open_project(shutil.copy(old / "manifest.json", Path("build/old.json"))).verdict()
    assert (verdict.passed, verdict.table["id"].to_pylist()) == (True, list(ids.values()))
