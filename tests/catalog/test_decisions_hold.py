"""Whatever a user does to a project, what they decided holds."""

import itertools
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import robomill
from robomill.stages.project import open_project
from tests.kit.motions import OTHER_KEYS, WIDER, halved, run_steps, write_edits, write_motions
from tests.kit.oracle import read_json, rows_of, snapshot
from tests.kit.running import write_settings

PICK = st.integers(0, 1000)
KEYS = st.sampled_from([{}, WIDER, {"action": ["hand"]}, OTHER_KEYS])
CUT = [3, 15]


class Lab(RuleBasedStateMachine):
    """An episode is its seed, and whether it is a rounded copy."""

    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.recordings, self.keys, self.edits, self.gone = {}, {}, {}, []
        self.decided = {}  # By each name in the edits: the episode that it meant.
        self.shown = {}  # By each name that a catalog has shown: its episode.
        self.versions, self.count = {}, itertools.count()

    def teardown(self):
        shutil.rmtree(self.home)

    def _record(self, name, seeds, is_copy):
        self.recordings[name] = seeds, is_copy
        write_motions(self.home / "in" / name, seeds, halved if is_copy else lambda values: values)

    def _chosen(self, pick):
        """The first recording stays, so that both splits always have something."""
        names = list(self.recordings)[1:]
        return names[pick % len(names)]

    @initialize()
    def start(self):
        self._record("base", list(range(100, 106)), False)
        self.add()
        self.run()

    @rule()
    def add(self):
        self._record(f"r{next(self.count)}", [next(self.count) for _ in range(3)], False)

    @precondition(lambda self: len(self.recordings) > 1)
    @rule(pick=PICK)
    def add_a_rounded_copy(self, pick):
        self._record(f"r{next(self.count)}", self.recordings[self._chosen(pick)][0], True)

    @precondition(lambda self: len(self.recordings) > 1)
    @rule(pick=PICK)
    def remove(self, pick):
        shutil.rmtree(self.home / "in" / (name := self._chosen(pick)))
        del self.recordings[name]

    @precondition(lambda self: len(self.recordings) > 1)
    @rule(pick=PICK)
    def rename(self, pick):
        old, new = self._chosen(pick), f"a{next(self.count)}"
        (self.home / "in" / old).rename(self.home / "in" / new)
        self.recordings[new] = self.recordings.pop(old)

    @precondition(lambda self: len(self.recordings) > 1)
    @rule(pick=PICK, is_replaced=st.booleans())
    def renumber(self, pick, is_replaced):
        seeds, is_copy = self.recordings[name := self._chosen(pick)]
        self._record(name, [*seeds[1:], next(self.count) if is_replaced else seeds[0]], is_copy)

    @rule(keys=KEYS)
    def change_keys(self, keys):
        self.keys = keys

    @precondition(lambda self: self.shown)
    @rule(pick=PICK, is_cut=st.booleans())
    def edit(self, pick, is_cut):
        names = [name for name in self.shown if not is_cut or len(name) == 16]
        name = names[pick % len(names)]
        if name not in self.edits:
            self.edits[name] = {"frames": CUT} if is_cut else {"drop": True}
            self.decided[name] = self.shown[name]

    def _settings(self):
        write_edits(self.home, self.edits)
        more = {"valid_datasets": {"default": {"fraction": 0.3}}, "gone_episodes": self.gone}
        source = {"path": "in", **self.keys}
        return write_settings(self.home, {"a": source}, keep_versions=99, **more)

    def _episode_of(self, row):
        seeds, is_copy = self.recordings[row["recording"]]
        return seeds[row["episode"]], is_copy

    def _catalog(self):
        return pq.read_table(self.home / "build/catalog/episodes.parquet").to_pylist()

    def _answer(self):
        """As a user would, who is told that an edit has lost its episode."""
        blocking = open_project(self._settings()).verdict().blocking
        assert {finding.code for finding in blocking} == {"edit-unmatched"}
        for name in (finding.fixes[0].changes[0].value[0] for finding in blocking):
            self.gone.append(name)
        for row, name in itertools.product(self._catalog(), self.gone):
            if self._episode_of(row) == self.decided[name]:
                self.edits[row["id"]] = self.edits.get(row["id"], {}) | self.edits[name]
                self.decided[row["id"]] = self.decided[name]

    @rule()
    def run(self):
        try:
            run_steps(self._settings())
        except robomill.GateClosed:
            self._answer()
            run_steps(self._settings())
        self._check_the_edits()
        self._check_the_split()
        for folder in (self.home / "build/versions").iterdir():
            assert self.versions.setdefault(folder.name, snapshot(folder)) == snapshot(folder)
        assert read_json(self.home / "build/manifest.json")["version"] in self.versions
        for row in self._catalog():
            if row["recording"] != "base" and row["status"] == "kept":
                self.shown |= dict.fromkeys((row["id"], row["episode_hash"]), self._episode_of(row))

    def _meant(self, key):
        return {self.decided[name] for name, edit in self.edits.items() if key in edit}

    def _check_the_edits(self):
        dropped, cut, seeds = self._meant("drop"), self._meant("frames"), []
        for row in self._catalog():
            episode = self._episode_of(row)
            if row["status"] == "kept":
                assert episode not in dropped
                assert episode not in cut or row["frames"] == CUT[1] - CUT[0]
                seeds += [episode[0]] * row["frames"]
            else:
                assert episode[0] in {seed for seed, _ in dropped}
        assert rows_of(self.home / "build/merged/default")["seed"].tolist() == seeds

    def _check_the_split(self):
        folders = (
            self.home / "build/training" / side / "default" for side in ("train", "valid/valid")
        )
        train, valid = (set(rows_of(folder)["seed"].tolist()) for folder in folders)
        assert not train & valid


def _tried(examples, steps):
    return settings(
        max_examples=examples,
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


@pytest.mark.parametrize(
    ("examples", "steps"), [(4, 20), pytest.param(30, 30, marks=pytest.mark.slow)]
)
def test_no_dropped_episode_returns_no_motion_leaks_and_no_version_changes(examples, steps):
    run_state_machine_as_test(Lab, settings=_tried(examples, steps))
