"""Stored work is taken for current only while all that decides it is as it was."""

import pytest

import robomill
from robomill.core.errors import GateClosed
from robomill.report.write import read_report
from robomill.stages.export import export
from robomill.stages.opening import open_inputs
from robomill.stages.project import open_project
from robomill.stages.validate import write_catalog, write_verdict
from robomill.stages.watch import still_current
from tests.kit.carrying import ways_with, write_carrying
from tests.kit.motions import halved, run_steps, write_edits, write_motions
from tests.kit.running import write_settings


def test_stating_the_default_range_is_something_to_do(tmp_path):
    wide = write_motions(tmp_path / "wide", range(3), lambda values: 5 * values)
    robomill.merge(wide, tmp_path / "in", action_range=[-200, 200])
    run_steps(write_settings(tmp_path, {"a": "in"}))
    settings = write_settings(tmp_path, {"a": {"path": "in", "action_range": [-1, 1]}})
    assert not open_project(settings).verdict().passed
    assert not still_current(open_inputs(settings))


def test_an_export_is_never_split_otherwise_than_the_training_folders(tmp_path):
    given = {"valid_datasets": {"default": {"fraction": 0.5}}, "exports": {"default": ["zarr"]}}
    settings = write_settings(tmp_path, {"a": "in"}, **given)
    write_motions(tmp_path / "in/monday", range(8))
    open_project(settings).verdict()
    write_motions(tmp_path / "in/copies", range(8), halved)
    before = run_steps(settings).verdict().splits
    (tmp_path / "build/.robomill/history.parquet").unlink()
    project = open_project(settings)
    assert project.verdict().splits != before
    with pytest.raises(GateClosed, match="validation_report"):
        export(project, "default", "zarr")


def test_the_advice_follows_curate_where_it_leaves_nothing_out(tmp_path):
    def advice(**given):
        project = open_project(write_settings(tmp_path, {"a": "in"}, **given))
        write_catalog(project)
        write_verdict(project)
        return read_report(project.report).advice

    source = write_carrying(tmp_path / "in", ways_with(24, misses=[17]))
    write_edits(tmp_path, {robomill.episodes(source)[17].id: {"drop": False}})
    assert "`curate: drop`" in advice()
    assert "The edits file keeps 1" in advice(curate="drop")
