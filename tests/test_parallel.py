import os
import time

import psutil
import pytest

from pipeline.parallel import in_processes


def _double(number):
    time.sleep(0.02)
    return 2 * number, os.getpid()


def _fail_or_hang(parent):
    if os.getpid() == parent:
        time.sleep(0.1)
        raise ValueError("here")
    time.sleep(600)


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("ROBOMILL_WORKERS", "2")


def test_this_process_and_a_worker_share_the_items_which_keep_their_order():
    doubled, processes = zip(*in_processes(_double, range(6), "Doubling"), strict=True)
    assert doubled == (0, 2, 4, 6, 8, 10)
    (worker,) = set(processes) - {os.getpid()}
    assert os.getpid() in processes
    assert not psutil.pid_exists(worker)


def test_a_failure_does_not_wait_for_the_workers():
    with pytest.raises(ValueError, match="here"):
        in_processes(_fail_or_hang, [os.getpid()] * 2, "Failing")
