import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.kit.formats import write_aloha
from tests.kit.lerobot import write_lerobot
from tests.kit.running import COMMAND, command, wait_for, write_settings


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["running.json", "cache/*/*/clips"])
def test_ctrl_c_ends_a_run_with_130_and_no_stack_trace(tmp_path, sign):
    for take in range(6):
        write_aloha(tmp_path / f"in/episode_{take}.hdf5", take, 1000)
    settings = write_settings(tmp_path, {"a": {"path": "in", "fps": 30}})
    process = subprocess.Popen([*COMMAND, "run", "-c", settings], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: list(tmp_path.glob(f"build/.robomill/{sign}")), "the run", step=0.01)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert not (tmp_path / "build/manifest.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("module", ["click", "numpy", "dagster", "sqlalchemy", "alembic"])
def test_ctrl_c_is_clean_during_start_up_too(tmp_path, module):
    write_lerobot(tmp_path / "a", cameras=())
    arguments = ["run", "-c", write_settings(tmp_path, {"a": "a"})]
    timed = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    with subprocess.Popen(timed, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if f" {module}." in line)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert command(*arguments).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_the_command(tmp_path, end):
    source = write_lerobot(tmp_path / "a", [5] * 1500, cameras=(), per_file=500)
    environment = os.environ | {"ROBOMILL_WORKERS": "2"}
    process = psutil.Popen([*COMMAND, "merge", source, "-o", tmp_path / "out"], env=environment)
    wait_for(lambda: list(tmp_path.glob("out.report/**/.robomill-partial-*")), "work", step=0.01)
    wait_for(lambda: len(process.children()) >= 3, "workers", step=0.01)
    family = process.children(recursive=True)
    process.send_signal(end)
    assert process.wait(60) == -end
    wait_for(lambda: not any(map(_is_alive, family)), "the workers to end", seconds=60)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_windows_gets_one_sentence(cli, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    done = cli("--help")
    assert (done.code, done.err.count("\n"), "WSL" in done.err) == (2, 1, True)


_STOPPED_IN_A_FINALIZER = """
import signal, sys, time
import robomill.cli.main
from robomill.__main__ import command

class Freed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def main():
    Freed()
    time.sleep(20)

robomill.cli.main.main = main
sys.exit(command())
"""


def test_ctrl_c_counts_though_a_finalizer_swallows_it():
    program = [sys.executable, "-c", _STOPPED_IN_A_FINALIZER]
    done = subprocess.run(program, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False), done.stderr
