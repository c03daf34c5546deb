"""Make writing the run's history cheap."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

import sqlalchemy


@contextlib.contextmanager
def pooled_sqlite() -> Iterator[None]:
    """Keep one engine per database while a run writes its events.

    Dagster builds an engine, compiles its SQL and syncs the disk for every event, which takes
    longer than checking and merging a gigabyte. It has no setting for this, so the function
    that builds the engines is replaced, in this process only. The databases stay the same.
    """
    from dagster._core.storage.event_log.sqlite import sqlite_event_log
    from dagster._core.storage.runs.sqlite import sqlite_run_storage

    engines: dict[str, Any] = {}

    def shared_engine(url: str, **_: Any) -> Any:
        if url not in engines:
            options = {"timeout": 60, "check_same_thread": False}
            engines[url] = sqlalchemy.create_engine(url, connect_args=options)
            sqlalchemy.event.listen(engines[url], "connect", _sync_at_checkpoints)
            engines[url].dispose = lambda: None
        return engines[url]

    with contextlib.ExitStack() as stack:
        for module in (sqlite_event_log, sqlite_run_storage):
            if original := vars(module).get("create_engine"):
                vars(module)["create_engine"] = shared_engine
                stack.callback(vars(module).update, create_engine=original)
        stack.callback(lambda: [engine.pool.dispose() for engine in engines.values()])
        yield


def _sync_at_checkpoints(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = NORMAL")
