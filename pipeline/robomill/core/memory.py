"""How robomill's own processes manage their memory. A program that imports it keeps its ways."""

import gc
import os


def collect_seldom() -> None:
    """Modules and the catalog are many lasting objects, which each full collection searches."""
    gc.set_threshold(50_000, 20)


def share_one_allocator() -> None:
    """Before Arrow is imported. Its own allocator holds on to freed memory that NumPy could use."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
