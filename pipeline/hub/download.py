"""Fetch a source from the Hub, at one commit."""

import contextlib
import re
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError

from pipeline.hub.calls import call_hub
from pipeline.settings import Source


def latest_commit(source: Source, wait: bool = True) -> str:
    if re.fullmatch("[0-9a-f]{40}", source.revision):
        return source.revision
    repo = str(source.hub)

    def ask() -> str:
        return str(
            HfApi().dataset_info(repo, revision=source.revision, expand=["sha"], timeout=30).sha
        )

    return call_hub(repo, ask) if wait else call_hub(repo, ask, waits=0)


def download(source: Source, fetched: str | None) -> tuple[Path, str]:
    """`fetched` is a commit that was downloaded whole before; it is used without a request."""
    repo = str(source.hub)
    if fetched:
        with contextlib.suppress(LocalEntryNotFoundError):
            folder = snapshot_download(
                repo, repo_type="dataset", revision=fetched, local_files_only=True
            )
            return Path(folder), fetched
    commit = fetched or latest_commit(source)
    return Path(
        call_hub(repo, lambda: snapshot_download(repo, repo_type="dataset", revision=commit))
    ), commit
