"""Apply each kind of fix: as values, as pasted settings and as pasted flags."""

import copy
import json
import re
import shlex
from itertools import chain
from pathlib import Path

import pytest

import robomill
from robomill.api.options import source_names
from robomill.cli.main import cli as commands
from robomill.core.fixes import asking
from robomill.core.settings import Source, parse_settings
from robomill.report.entries import Wording
from robomill.report.spelling import naming_flags, spelled
from robomill.report.write import read_report
from robomill.stages.project import open_project
from tests.kit.applying import apply_fixes
from tests.kit.remedies import answered, offered, paste_flags, paste_settings
from tests.kit.running import write_settings
from tests.report.situations import home_made, logs, merging, reading
from tests.report.situations.merging import NAN, column, filmed, nan_in, pair, rows_only, times

SITUATIONS = merging.SITUATIONS | reading.SITUATIONS | logs.SITUATIONS | home_made.SITUATIONS
FLAGS = {option.name: option.opts[-1] for option in commands.commands["merge"].params}


def written(situation, folder):
    paths = situation.write(folder)
    return paths if isinstance(paths, list) else [paths]


def is_gone(code, entries):
    """An error that quarantine takes care of stays in the report, and so may a note."""
    left = [entry.first for entry in entries if entry.first.code == code]
    return not any(f.blocks or f.severity == "warning" for f in left)


@pytest.fixture
def merged(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For the edits file.

    def run(*arguments):
        done = cli("merge", *arguments, "-o", tmp_path / "out")
        report = read_report(tmp_path / "out.report")
        assert report.passed == (done.code == 0), done.err
        return report

    return run


@pytest.mark.parametrize("name", SITUATIONS)
@pytest.mark.varied
def test_the_pasted_flags_give_the_right_data(name, tmp_path, merged):
    _, code, key, holds, given, answers, rank = situation = SITUATIONS[name]
    paths = written(situation, tmp_path)
    call = {FLAGS.get(k, f"--set {k}"): ["--set", f"{k}={json.dumps(v)}"] for k, v in given.items()}
    added = []
    for *_, sentence in offered(merged(*paths, *chain(*call.values())).entries, code, key, rank):
        words, removed = paste_flags(sentence, answers)
        added += words
        call = {flag: own for flag, own in call.items() if flag not in removed}
    report = merged(*paths, *chain(*call.values()), *added)
    assert (report.passed, is_gone(code, report.entries)) == (True, True), report.entries
    assert holds(tmp_path / "out")


@pytest.mark.parametrize("name", SITUATIONS)
@pytest.mark.varied
def test_the_values_and_the_pasted_settings_make_a_project_pass(name, tmp_path):
    _, code, key, _, given, answers, rank = situation = SITUATIONS[name]
    paths = source_names(written(situation, tmp_path))
    settings = {"sources": {source: {"path": str(path)} for source, path in paths.items()}}
    for option, value in given.items():
        owner, _, option = option.rpartition(".")
        sources = [own for source, own in settings["sources"].items() if owner in ("", source)]
        for section in sources if option in Source.model_fields else [settings]:
            section[option] = value
    if fps := settings.pop("resample", None):  # The flag's name for it.
        settings["embodiments"] = {"default": {"fps": fps}}

    def entries(settings):
        return Wording.of(open_project(write_settings(tmp_path, **settings)).verdict()).entries()

    offers = offered(entries(settings), code, key, rank)
    applied = apply_fixes(settings, [answered(fix, answers) for _, fix, _ in offers])
    by_hand = copy.deepcopy(settings)
    for entry, _, sentence in offers:
        paste_settings(by_hand, sentence, entry.first.source, answers)
    after = entries(applied)
    assert (any(entry.first.blocks for entry in after), is_gone(code, after)) == (False, True), (
        after
    )
    assert parse_settings(by_hand, tmp_path) == parse_settings(applied, tmp_path)


def test_every_setting_that_a_fix_changes_has_a_situation():
    source = "".join(file.read_text() for file in Path(robomill.__file__).parent.rglob("*.py"))
    keys = re.findall(r'(?:(?:Set|Extend|Widen|Ask)Option\(|asking\("[^"]+",)\s*"(\w+)"', source)
    in_test_lag_fixes = {"transforms", "deep"}
    of_the_hub = {"hub", "revision"}  # These fixes only ask for the right name.
    applied = {situation.key for situation in SITUATIONS.values()}
    assert set(keys) - applied == in_test_lag_fixes | of_the_hub


def keys_of(report, code):
    fixes = [fix for entry in report.entries if entry.first.code == code for fix in entry.fixes]
    assert code in {finding.code for finding in report.findings}
    return [change.key for fix in fixes for change in fix.changes]


def test_the_first_fixes_of_all_causes_work_together(tmp_path):
    def damage(episode, values):
        merging.times_ten(episode, values)
        merging.unequal_jitter(episode, values)
        nan_in(3)(episode, values)

    paths = pair({"columns": damage}, {"fps": 15, "columns": column("force")})(tmp_path)
    settings = {"sources": {"a": str(paths[0]), "b": str(paths[1])}}
    entries = Wording.of(open_project(write_settings(tmp_path, **settings)).verdict()).entries()
    causes = [entry for entry in entries if entry.first.blocks]
    assert [entry.first.code for entry in causes].count("feature-mismatch") == 2
    settings = apply_fixes(settings, [entry.fixes[0] for entry in causes])
    verdict = open_project(write_settings(tmp_path, **settings)).verdict()
    assert (verdict.blocking, len(verdict.catalog.kept("default"))) == ([], 7)


def test_a_fix_that_needs_an_answer_is_not_applied():
    with pytest.raises(robomill.SettingsError, match="by hand"):
        apply_fixes({"sources": {"a": "a"}}, [asking("Name the rate", "fps")])


def test_episodes_are_excluded_by_id(tmp_path):
    path = rows_only(tmp_path / "a", columns=nan_in(1, 3))
    ((_, fix, _),) = offered(robomill.check(path).entries, NAN, "exclude_episodes")
    assert fix.changes[0].value == [row.id for row in robomill.episodes(path)[1::2]]


def test_jitter_names_the_measured_rate_and_changes_only_its_own_path(merged, tmp_path):
    paths = pair({}, {"columns": times(20)})(tmp_path)
    report = merged(*paths)
    assert "timestamp_tolerance" not in keys_of(report, "timestamp-jitter")
    ((*_, sentence),) = offered(report.entries, "timestamp-jitter", "fps")
    report = merged(*paths, *paste_flags(sentence, {})[0])
    assert [source.fps for source in report.sources.values()] == [30, 20]


def test_one_rate_is_offered_for_episodes_that_differ_a_little(merged, tmp_path):
    def about_18(episode, values):
        times((18.4, 18.6, 18.5, 18.7)[episode])(episode, values)

    path = rows_only(tmp_path / "a", columns=about_18)
    *_, sentence = offered(merged(path).entries, "timestamp-jitter", "fps")[0]
    report = merged(path, *paste_flags(sentence, {})[0])
    assert (report.passed, [source.fps for source in report.sources.values()]) == (True, [18.5])


def test_no_rate_is_offered_that_other_episodes_contradict(tmp_path):
    def two_rates(episode, values):
        times(20 if episode < 2 else 24)(episode, values)

    report = robomill.check(rows_only(tmp_path / "a", columns=two_rates))
    assert "fps" not in keys_of(report, "timestamp-jitter")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (column("observation.velocity", 3), column("observation.effort", 3)),
        (column("joint_pos", 3), column("joint_vel", 3)),
        (column("left_gripper"), column("right_gripper")),
        (column("action.gripper"), column("observation.gripper")),
        (column("force", 3), column("observation.force", 6)),
        (column("done"), column("observation.done", dtype=bool)),
    ],
)
def test_unrelated_columns_are_not_matched(ours, theirs, merged, tmp_path):
    paths = pair({"columns": ours}, {"columns": theirs})(tmp_path)
    assert "rename" not in keys_of(merged(*paths), "feature-mismatch")


def test_what_is_on_or_would_not_do_is_not_offered(tmp_path):
    few, most, every = (rows_only(tmp_path / f"a{n}", columns=nan_in(*range(n))) for n in (1, 3, 4))
    assert keys_of(robomill.check(few), NAN) == ["exclude_episodes", "on_invalid"]
    assert keys_of(robomill.check(few, on_invalid="quarantine"), NAN) == ["exclude_episodes"]
    assert keys_of(robomill.check(most), NAN) == ["exclude_episodes"]
    report = robomill.check(every, on_invalid="quarantine")
    assert keys_of(report, NAN) + keys_of(report, "too-many-bad") == []
    assert all(finding.remedy for finding in report.findings if finding.blocks)


def test_each_command_names_the_flags_that_it_has(cli, tmp_path):
    path, other = (
        rows_only(tmp_path / "a", columns=nan_in(1)),
        rows_only(tmp_path / "b", 11, fps=15),
    )
    assert "`--set on_invalid=quarantine`" in cli("check", path).out
    assert cli("check", path, "--set", "on_invalid=quarantine").code == 0
    (flags,) = re.findall(r"`(--[^`]+)`", cli("info", path).err)
    assert cli("info", path, *shlex.split(flags)).code == 0
    (flags,) = re.findall(r"`(--set [^`]+)`", cli("episodes", path, other).err)
    assert cli("episodes", path, other, *shlex.split(flags)).err == ""


def test_what_was_not_checked_names_the_flag(cli, tmp_path):
    path = filmed(tmp_path / "a")
    (flag,) = re.findall(r"not checked: .*`(--deep)`", cli("check", path).out)
    assert flag not in cli("check", path, flag).out


def test_a_number_for_several_paths_is_refused_with_a_call_that_works(cli, merged, tmp_path):
    paths = pair({}, {})(tmp_path)
    done = cli("merge", *paths, "-o", tmp_path / "out", "--exclude", 1)
    (flags,) = re.findall(r"as in `([^`]+)`", done.err)
    assert (done.code, "exclude_episodes" in done.err) == (2, False)
    assert merged(*paths, *shlex.split(flags)).embodiments["default"].episodes == 7
    assert cli("merge", *paths, "-o", tmp_path / "out", "--set", "a.embodiment=x").code == 2


@pytest.mark.parametrize("name", ["other rate", "wrong rate", "excluded, after a number"])
def test_python_calls_are_given_keyword_arguments(name, tmp_path):
    _, code, key, holds, given, *_ = situation = SITUATIONS[name]
    paths = written(situation, tmp_path)
    with pytest.raises(robomill.CheckFailed) as failure:
        robomill.merge(paths, tmp_path / "out", **given)
    ((*_, sentence),) = offered(failure.value.report.entries, code, key)
    options = eval(f"dict({sentence.split('`')[1]})")
    robomill.merge(paths, tmp_path / "out", **given | options)
    assert holds(tmp_path / "out")


@pytest.mark.parametrize("key", ["true", "null", "010", "-x", "a: b", "$(x) 'y'", "a`b", "é. #"])
def test_any_key_comes_through_the_shell_as_it_is(key, cli, tmp_path):
    with naming_flags(FLAGS):
        text = spelled({"drop": [key]})
    assert "`" not in text
    assert (
        cli("check", rows_only(tmp_path / "a", columns=column(key)), *shlex.split(text)).code == 0
    )


def test_an_export_names_its_flags(cli, tmp_path):
    call = ("export", filmed(tmp_path / "a"), "--to", "aloha", "-o", tmp_path / "out")
    assert "`--pad`" in cli(*call).out
    padded = cli(*call, "--pad")
    assert (padded.code, "--pad" in padded.out) == (0, False)
