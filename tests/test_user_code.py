import importlib
import json
import pickle
import shutil

import h5py
import pandas as pd
import pytest

from robomill.core.errors import SettingsError, SourceChanged
from robomill.core.findings import Unreadable
from robomill.core.user_code import UserCodeError, UserFunction, anchored, check_reference
from robomill.core.user_files import FileLog
from robomill.review.snapshot import Snapshot
from robomill.stages.project import open_project
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import read_json
from tests.kit.running import materialize, materialized, write_settings


def named(folder, reference="lab.py:answer"):
    return UserFunction.named(
        anchored(check_reference(reference), folder), FileLog.of(folder / "build")
    )


@pytest.mark.parametrize("text", ["lab.py", "lab:answer", "lab.py:", "lab.py:answer()", ":answer"])
def test_a_reference_of_another_shape_is_refused(text):
    with pytest.raises(ValueError, match=r"file\.py:function"):
        check_reference(text)


def test_the_key_follows_the_code_and_what_it_imports_but_not_the_folder(tmp_path):
    first = tmp_path / "a: b"
    (first / "limits").mkdir(parents=True)
    (first / "lab.py").write_text("from limits.arm import MOST\ndef answer(): return MOST\n")
    (first / "limits/arm.py").write_text("from .base import MOST\n")
    (first / "limits/base.py").write_text("MOST = 1\n")
    before = named(first)
    assert before.load()() == 1
    (first / "other.py").write_text("")
    assert named(shutil.copytree(first, tmp_path / "moved")).key == before.key
    (first / "limits/base.py").write_text("MOST = 2\n")
    after = pickle.loads(pickle.dumps(named(first)))
    assert after.key != before.key
    assert after.load()() == 2
    assert not list(first.rglob("__pycache__"))


def test_code_that_changed_since_its_key_was_taken_is_refused(tmp_path):
    (tmp_path / "lab.py").write_text("def answer(): return 1\n")
    function = named(tmp_path)
    (tmp_path / "lab.py").write_text("def answer(): return 2\n")
    with pytest.raises(SourceChanged):
        function.load()


def test_a_file_from_a_windows_editor_with_a_dataclass_loads(tmp_path):
    lines = [
        "from __future__ import annotations",
        "import dataclasses",
        "@dataclasses.dataclass",
        "class Limit:",
        "    text: str = 'größe'",
        "def answer(): return Limit().text",
    ]
    (tmp_path / "lab.py").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert named(tmp_path, "lab.py: answer").load()() == "größe"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "No such file"),
        ("def other(): pass", "no function answer. Its functions: other"),
        ("def answer(:", "line 1"),
        ("import not_installed", "No module named 'not_installed'"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_code_that_cannot_be_loaded_says_why(tmp_path, code, message):
    if code:
        (tmp_path / "lab.py").write_text(code)
    with pytest.raises(SettingsError, match=message):
        named(tmp_path).load()


def test_an_exception_shows_the_users_own_frames_only(tmp_path):
    (tmp_path / "lab.py").write_text("def answer(error):\n    raise error\n")
    function = named(tmp_path)
    with pytest.raises(UserCodeError) as raised, function.running("on episode 3"):
        function.load()(KeyError("wrist"))
    text = str(pickle.loads(pickle.dumps(raised.value)))
    assert text.startswith("lab.py:answer failed on episode 3:")
    assert 'lab.py", line 2, in answer' in text
    assert text.count("File ") == 1
    with pytest.raises(Unreadable), function.running("on episode 3"):
        function.load()(Unreadable("unreadable", "Damaged.", "Copy it again."))


HEAD = "import importlib, pathlib, runpy, sys\nLIB = pathlib.Path(__file__).parent / '../lib'\n"
ON_PATH = "sys.path.insert(0, str(LIB))\n"
ARROW = "import pyarrow.csv\ndef first(file): return pyarrow.csv.read_csv(file)[0][0].as_py()\n"
WAYS = {
    "sys.path": ON_PATH + "import offset\ndef answer(): return offset.VALUE",
    "inside": ON_PATH + "def answer():\n import offset\n return offset.VALUE",
    "importlib": ON_PATH + "def answer(): return importlib.import_module('offset').VALUE",
    "by its path": "def answer(): return runpy.run_path(str(LIB / 'offset.py'))['VALUE']",
    "data at loading": "TEXT = (LIB / 'offset.py').read_text()\ndef answer(): return int(TEXT[-1])",
    "data": "def answer(): return int(open(LIB / 'offset.py').read()[-1])",
    "memory map": "import numpy\ndef answer(): return numpy.memmap(LIB / 'offset.py')[-1] - 48",
    "by C code": ARROW + "FILE = LIB / 'value.csv'\ndef answer(): return first(FILE)",
    "in an f-string": ARROW + "def answer(): return first(f'{LIB}/../lib/value.csv')",
    "a listing": "def answer(): return len(list(LIB.glob('seen/*')))",
    "being there": "FILE = LIB / 'seen/2.txt'\ndef answer(): return 1 + FILE.exists()",
    "hdf5": "import h5py\ndef answer(): return h5py.File(LIB / '../lib/offset.h5')['value'][()]",
}


def _answer(folder):
    function = pickle.loads(pickle.dumps(named(folder)))
    with function.running("on an episode"):
        return function.load()()


def _project(folder, code, value):
    shutil.rmtree(folder / "lib/seen", ignore_errors=True)
    for name in ("code", "lib", "lib/seen"):
        (folder / name).mkdir(exist_ok=True)
    for number in range(value):
        (folder / f"lib/seen/{number + 1}.txt").touch()
    (folder / "lib/value.csv").write_text(f"value\n{value}\n")
    (folder / "code/lab.py").write_text(HEAD + code)
    (folder / "lib/offset.py").write_text(f"VALUE = {value}")
    with h5py.File(folder / "lib/offset.h5", "w") as file:
        file["value"] = value
    return folder / "code"


@pytest.mark.parametrize("way", WAYS)
def test_the_key_follows_every_file_that_the_code_has_read(tmp_path, way):
    first = named(folder := _project(tmp_path, WAYS[way], 1)).key
    assert (_answer(folder), named(folder).key) == (1, first)
    second = named(_project(tmp_path, WAYS[way], 2)).key
    assert second != first
    assert (_answer(folder), named(folder).key) == (2, second)
    assert named(_project(tmp_path, WAYS[way], 1)).key == first


def test_what_the_code_only_writes_or_mentions_does_not_count(tmp_path):
    code = """
import h5py, os, pyarrow, pyarrow.csv, tempfile, uuid
CSV, H5, LOG, OWN = (LIB / name for name in ("value.csv", "offset.h5", "log.txt", "own"))
MENTIONED = "../lib/offset.py", "build/catalog/episodes.parquet"
def answer():
    new = uuid.uuid4().hex
    pyarrow.csv.write_csv(pyarrow.table({new: [1]}), CSV)
    with h5py.File(H5, "w") as file, open(LOG, "a") as log, tempfile.TemporaryFile(dir=LIB):
        file[new] = log.write(new)
    OWN.mkdir(exist_ok=True)
    (OWN / new).touch()
    return len(os.listdir(OWN))
"""
    key = named(folder := _project(tmp_path, code, 1)).key
    assert (_answer(folder), _answer(folder)) == (1, 2)
    (tmp_path / "lib/offset.py").write_text("")
    (folder / "build/catalog/episodes.parquet").mkdir(parents=True)
    assert named(folder).key == key


def test_a_reader_depends_on_what_it_takes_from_another_recording(tmp_path):
    def read():
        function = named(folder)
        for path in sorted(tmp_path.glob("in/*")):
            with function.running("on a recording", path):
                function.load()(path)
        return named(folder).key

    code = "def answer(path): return [(p / 'x').read_text() for p in (path, path.parent / 'a')]"
    folder = _project(tmp_path, code + ", list(path.parent.iterdir())", 1)
    for name in "abc":
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "x").write_text("1")
    first = read()
    (tmp_path / "in/b/x").write_text("2")
    shutil.rmtree(tmp_path / "in/c")
    assert read() == first
    (tmp_path / "in/a/x").write_text("2")
    assert read() != first


@pytest.mark.parametrize("use", ["check", "export"])
def test_other_results_of_a_data_file_are_another_version(tmp_path, use):
    def unbuilt(project):
        return json.loads(Snapshot(project).listing)["unbuilt"]

    def run(value):
        (tmp_path / "value.txt").write_text(value)
        if (tmp_path / "build").exists():
            assert unbuilt(open_project(settings))
        assert not unbuilt(run_steps(settings))
        version = read_json(tmp_path / "build/manifest.json")["version"]
        if use == "check":
            report = read_json(tmp_path / "build/versions" / version / "report/report.json")
            assert f"Limit {value}" in str(report["findings"])
        else:
            for root in (tmp_path / "build", tmp_path / "build/versions" / version):
                with h5py.File(root / "exports/robomimic/default/demos.hdf5") as file:
                    (images,) = (own for own in file["data/demo_0/obs"].values() if own.ndim == 4)
                    assert images[0, 0, 0, 2] == int(value)
        return version

    (tmp_path / "lab.py").write_text(
        "import pathlib, robomill\n"
        "VALUE = int((pathlib.Path(__file__).parent / 'value.txt').read_text())\n"
        "def warn(episode): return robomill.Problem(f'Limit {VALUE}', warning=True)\n"
        "def dot(image):\n image[:] = 0\n image[0, 0, 2] = VALUE\n return image"
    )
    write_lerobot(tmp_path / "a", [5], cameras=[FRONT])
    source, more = {"path": "a"}, {"checks": ["lab.py:warn"]}
    if use == "export":  # One step of one pixel is lost in the video.
        source["transforms"] = [{"images": {"feature": FRONT, "python": "lab.py:dot"}}]
        more = {"exports": {"default": {"robomimic": {}}}}
    settings = write_settings(tmp_path, {"a": source}, **more)
    assert run("1") != run("2")


def test_a_module_counts_that_the_process_had_imported_before(tmp_path, monkeypatch):
    folder = _project(tmp_path, "import early\ndef answer(): return early.VALUE", 1)
    (tmp_path / "lib/early.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    importlib.import_module("early")
    first = named(folder).key
    assert _answer(folder) == 1
    (tmp_path / "lib/early.py").write_text("VALUE = 2")
    assert (named(folder).key != first, _answer(folder)) == (True, 2)


def test_a_change_during_a_run_stops_it_unless_the_code_writes_that_file(tmp_path):
    function = named(folder := _project(tmp_path, WAYS["data"], 1))
    _answer(folder)
    _project(tmp_path, WAYS["data"], 2)
    with pytest.raises(SourceChanged, match=r"offset\.py"), function.running("on an episode"):
        function.load()()
    counting = "def answer():\n f = LIB / 'offset.py'\n return f.write_text(f.read_text() + '0')"
    shutil.rmtree(folder / "build")
    key = named(_project(tmp_path, counting, 3)).key
    assert (_answer(folder), _answer(folder), named(folder).key) == (10, 11, key)


def test_a_changed_module_reaches_every_episode_and_bars_a_rebuild(tmp_path):
    def run(value):
        _project(
            tmp_path, ON_PATH + "import offset\ndef fix(e): e.state[:, 0] = offset.VALUE", value
        )
        write_lerobot(tmp_path / f"in/{value}", [5], value, cameras=())
        source = {"path": "in/*", "transforms": [{"python": "code/lab.py:fix"}]}
        run_steps(write_settings(tmp_path, {"a": source}))
        rows = pd.read_parquet(tmp_path / "build/merged/default/data")
        assert {state[0] for state in rows["observation.state"]} == {value}
        version = read_json(tmp_path / "build/manifest.json")["version"]
        return tmp_path / "build/versions" / version / "manifest.json"

    first = run(1)
    run(2)
    assert "offset.py is not what this version" in materialize(first).failures
    (tmp_path / "lib/offset.py").write_text("VALUE = 1")
    assert materialized(first).assets["manifest"]["version"] == first.parent.name
