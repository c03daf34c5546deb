"""Put an idle core to use while Dagster starts, which takes one core a few seconds."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator

import filelock

from pipeline.export.lerobot.clips import clips_of, pending_clips
from pipeline.export.lerobot.videos import plan_camera
from pipeline.parallel import worker_count
from pipeline.stages.project import Project
from pipeline.store.folder import current_stamp, reusable_files
from pipeline.store.records import replacing
from pipeline.validation.verdict import Selection, judge
from pipeline.video.join import join_clips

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
        if len(scans) == len(settings.sources):
            for embodiment, selection in judge(settings, scans).selections.items():
                _prepare_videos(project, embodiment, selection)


def _prepare_videos(project: Project, embodiment: str, selection: Selection) -> None:
    settings, workspace, fps = project.settings, project.workspace, selection.layout.fps
    if current_stamp(workspace.merged(embodiment), selection.key):
        return
    clips = [clips_of(episode, settings.video) for episode in selection.episodes]
    if not all(batch.run() for batch in pending_clips(clips)):
        return
    earlier = reusable_files(workspace.merged(embodiment))
    for camera in selection.layout.cameras:
        for file in plan_camera(clips, camera, settings.merge.video_file_mb * 1e6, fps)[1]:
            if file.key not in earlier:
                with replacing(workspace.joined_ahead / file.key) as partial:
                    join_clips(file.clips, partial, fps)
