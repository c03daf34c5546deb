"""Put an idle core to use while Dagster starts, which takes one core a few seconds."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator

import filelock

from pipeline.merge.clips import clips_of, pending_clips
from pipeline.parallel import worker_count
from pipeline.stages.project import Project

_MOST_SECONDS = 15  # Ends the child even if its parent is killed.


@contextlib.contextmanager
def head_start(project: Project) -> Iterator[Callable[[], None]]:
    """Fill the cache in a child process until the yielded function is called.

    Cache entries appear whole or not at all, so the child can be ended at any moment. Whatever
    it did not finish, or failed at, the assets do and report as usual.
    """
    is_worthwhile = sys.platform == "linux" and worker_count() > 1 and not project.settings.cluster
    children = [os.fork()] if is_worthwhile else []
    if children == [0]:
        try:
            _fill_cache(project)
        finally:
            os._exit(0)

    def stop() -> None:
        while children:
            os.kill(children[0], signal.SIGKILL)
            os.waitpid(children.pop(), 0)

    try:
        yield stop
    finally:
        stop()


def _fill_cache(project: Project) -> None:
    signal.alarm(_MOST_SECONDS)
    os.closerange(0, 256)  # Holds neither the parent's locks nor its output open.
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for standard in (1, 2):
        os.dup2(sys.stdout.fileno(), standard)
    os.environ["ROBOMILL_WORKERS"] = "1"
    settings = project.settings
    with filelock.FileLock(project.workspace.lock_file, timeout=0):
        scans = [project.scan(name) for name, source in settings.sources.items() if source.path]
        sound = [episode for scan in scans for episode in scan.episodes if episode.layout]
        for batch in pending_clips([clips_of(episode, settings.video) for episode in sound]):
            batch.run()
