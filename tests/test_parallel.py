import os
import time

import psutil
import pytest

from robomill.core.parallel import in_processes, stop_if_given_up


def _wait_for(path):
    for _ in range(6000):
        if path.exists():
            return
        stop_if_given_up()
        time.sleep(0.01)


def _double_once_both_work(item):
    number, folder = item
    (folder / str(number)).touch()
    _wait_for(folder / "1")
    return 2 * number, os.getpid()


def _fail_or_linger(item):
    fails, folder = item
    if fails:
        _wait_for(folder / "begun")
        raise ValueError("failed")
    (folder / "begun").touch()
    _wait_for(folder / "never")
    (folder / "ended").touch()


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("ROBOMILL_WORKERS", "2")


def test_workers_share_the_items_which_keep_their_order(tmp_path):
    items = [(number, tmp_path) for number in range(6)]
    doubled, workers = zip(*in_processes(_double_once_both_work, items, "Doubling"), strict=True)
    assert doubled == (0, 2, 4, 6, 8, 10)
    assert len(set(workers)) == 2
    assert set(filter(psutil.pid_exists, workers)) == {os.getpid()}


def test_a_failure_does_not_wait_for_the_workers(tmp_path):
    items = [(True, tmp_path), *[(False, tmp_path)] * 20]
    with pytest.raises(ValueError, match="failed"):
        in_processes(_fail_or_linger, items, "Failing")
    assert [path.name for path in tmp_path.iterdir()] == ["begun"]
