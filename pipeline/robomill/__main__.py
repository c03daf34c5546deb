"""The entry point. It imports nothing more until Ctrl+C is taken care of."""

import os
import signal
import sys
import threading
import traceback
from types import FrameType

_STOPPED = 130
_M_ARENA_MAX = -8


def command() -> int:
    signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _interrupt_again
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and none is used.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _share_freed_memory()
        from robomill.cli.main import main

        return main()
    except KeyboardInterrupt:
        return _stopped()


def _share_freed_memory() -> None:
    """Arrow's allocator, and glibc's arena for each thread, keep what others could use."""
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_ARENA_MAX, max(1, len(os.sched_getaffinity(0)) // 2))


def _interrupt(_: int, frame: FrameType | None) -> None:
    """A library that is being imported would swallow the exception, or wrap it in another."""
    files = (outer.f_code.co_filename for outer, _ in traceback.walk_stack(frame))
    if any(file.startswith("<frozen importlib") for file in files):
        os._exit(_stopped())  # As safe as a kill, which every write is made to survive.
    raise KeyboardInterrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python discards what is raised in a finalizer. Dagster has a class of its own for Ctrl+C."""
    if lost.exc_type.__name__ in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
        again = threading.Timer(0.01, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
        again.start()
    else:
        sys.__unraisablehook__(lost)


def _stopped() -> int:
    print("Stopped. The last good output is still in place.", file=sys.stderr, flush=True)
    return _STOPPED


if __name__ == "__main__":
    sys.exit(command())
