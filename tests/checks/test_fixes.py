"""Apply the fixes of the row and layout checks, each alone and all together."""

import numpy as np
import pytest

from robomill.report.entries import Wording
from robomill.stages.project import open_project
from tests.kit.applying import apply_fixes, is_applicable
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.running import write_settings


def _put(key, value):
    def put(episode, values):
        values.setdefault(key, np.zeros((len(values["index"]), 2), np.float32))
        if episode == 1:
            values[key][3, -1] = value

    return {"columns": put}


def _having(*keys, width=1):
    def add(episode, values):
        values.update(dict.fromkeys(keys, np.ones((len(values["index"]), width), np.float32)))

    return {"columns": add}


def _jitter(episode, values):
    values["timestamp"][2] += 0.002 * episode


def _idle(episode, values):
    values["action"][:40] = values["action"][40]


def _failed(episode, values):
    values["next.success"] = np.full(len(values["index"]), episode != 1)


# The code, how each source is written, and the settings of the last.
CASES = {
    "far out": ("action-out-of-range", [{}, _put("action", -7.3)], {}),
    "just out": ("action-out-of-range", [_put("action", 1.0000004)], {}),
    "one joint": ("action-out-of-range", [_put("action", 4)], {"action_range": [[-1, 1]] * 3}),
    "NaN, renamed": ("not-finite", [_put("force", np.nan)], {"rename": {"force": "f"}}),
    "jitter": ("timestamp-jitter", [{"columns": _jitter}], {}),
    "idle": ("idle-ends", [{"columns": _idle, "lengths": [60]}], {}),
    "no state": ("state-missing", [{"columns": lambda _, values: values.pop(STATE)}], {}),
    "other fps": ("setting-wrong", [{}], {"fps": 15}),
    "rates": ("feature-mismatch", [{}, {"fps": 15}, {"fps": 10}], {}),
    "one lacks it": ("feature-mismatch", [_having("force"), {}, _having("force")], {}),
    "widths": ("feature-mismatch", [_having("f"), _having("g", width=2)], {"rename": {"g": "f"}}),
    "like names": (
        "feature-mismatch", [_having("joint_pos", "a"), _having("q")],
        {"rename": {"q": "joint_position"}},
    ),
    "order": ("joint-order", [{}, {"names": "yxz"}], {}),
    "names": ("names-differ", [{}, {"names": "abc"}], {}),
}  # fmt: skip


def _judged(folder, settings):
    verdict = open_project(write_settings(folder, **settings)).verdict()
    found = list(map(Wording.of(verdict), verdict.findings))
    return verdict, [finding for finding in found if finding.severity != "note"]


def _written(folder, sources, last):
    paths = {
        f"s{at}": {
            "path": str(write_lerobot(folder / f"s{at}", first_take=1 + 10 * at, cameras=(), **own))
        }
        for at, own in enumerate(sources)
    }
    paths[f"s{len(sources) - 1}"] |= last
    return {"sources": paths}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.varied
def test_every_fix_that_is_offered_cures_its_finding(case, tmp_path):
    code, *written = CASES[case]
    settings = _written(tmp_path, *written)
    offered = [f.fixes for f in _judged(tmp_path, settings)[1] if f.code == code]
    by_words = {}
    for own in filter(is_applicable, (own for fixes in offered for own in fixes)):
        by_words.setdefault(own.words, []).append(own)
    by_words.pop("Leave out every bad episode", None)  # The finding stays, to say why.
    assert by_words
    for fixes in [*by_words.values(), [own for each in by_words.values() for own in each]]:
        verdict, findings = _judged(tmp_path, apply_fixes(settings, fixes))
        assert verdict.passed, findings
        assert code not in {finding.code for finding in findings}


def test_a_wrong_value_names_its_dimension(tmp_path):
    _, findings = _judged(tmp_path, _written(tmp_path, [_put("action", 5)], {}))
    (finding,) = (f for f in findings if f.code == "action-out-of-range")
    assert (finding.dimension, finding.dimension_name) == (2, "z")


def test_names_that_would_move_no_value_are_no_fix_for_another_order(tmp_path):
    _, findings = _judged(tmp_path, _written(tmp_path, [{}, {"names": "yxw"}], {}))
    assert [f.fixes for f in findings if f.code == "joint-order"] == [()]


def test_leaving_out_failed_episodes_keeps_the_filter_that_is_there(tmp_path):
    settings = _written(tmp_path, [{"columns": _failed}], {}) | {"filter": "episode > 0 OR false"}
    (finding,) = (f for f in _judged(tmp_path, settings)[1] if f.code == "episode-failed")
    verdict, _ = _judged(tmp_path, apply_fixes(settings, finding.fixes))
    assert [episode.number for episode in verdict.catalog.kept("default")] == [2, 3]
