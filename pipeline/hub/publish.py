"""Upload a merged dataset with its card, and move the version tag last."""

import contextlib
import re
from collections import Counter
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.errors import RevisionNotFoundError

from pipeline.errors import SettingsError
from pipeline.hub.calls import bars_if_wanted, call_hub
from pipeline.report.document import Report
from pipeline.settings.schema import Publish

TAG = "v3.0"
_FRONT_MATTER = """---
task_categories: [robotics]
tags: [LeRobot, robomill]
configs:
- config_name: default
  data_files: data/*/*.parquet
---
"""


def _plain(text: object) -> str:
    return re.sub(r"([\\`*\[\]<>|])", r"\\\1", " ".join(str(text).split()))


def dataset_card(embodiment: str, report: Report) -> str:
    """Local paths stay out of it."""
    sources = {n: s for n, s in report.sources.items() if s.embodiment == embodiment}
    totals = report.embodiments[embodiment]
    lines = [
        _FRONT_MATTER,
        f"# {embodiment}\n",
        f"{totals.episodes} episodes and {totals.frames} frames in LeRobot v3.0, "
        f"checked and merged by robomill {report.robomill}.\n",
        "## Sources\n",
        "| Source | Format | Episodes | Hub repo | Commit or fingerprint |\n|---|---|---|---|---|",
    ]
    for name, source in sources.items():
        cells = (
            name,
            source.format,
            source.episodes,
            source.hub or "",
            source.commit or source.fingerprint,
        )
        lines.append(f"| {' | '.join(map(_plain, cells))} |")
    lines.append("\n## Checks\n")
    lines.append(
        "This dataset passed `sequential_timestamps`, `valid_frame_indices` and `action_bounds`.\n"
    )
    left_out = Counter(c for q in report.quarantined if q.source in sources for c in q.codes)
    warnings = Counter(
        f.code for f in report.findings if f.source in sources and f.severity == "warning"
    )
    lines += [f"- Episodes left out for `{code}`: {count}" for code, count in left_out.items()]
    lines += [f"- Warnings of `{code}` in the sources: {count}" for code, count in warnings.items()]
    lines += [
        f"- Not checked in {u.source}: {u.reason}"
        for u in report.not_checked
        if u.source in sources
    ]
    return "\n".join(lines) + "\n"


def upload(folder: Path, target: Publish) -> str:
    """Return the commit that the tag now names."""
    api, repo = HfApi(), target.repo
    call_hub(
        repo,
        lambda: api.create_repo(repo, repo_type="dataset", private=target.private, exist_ok=True),
    )
    if target.private and call_hub(repo, lambda: api.dataset_info(repo)).private is False:
        raise SettingsError(
            f"publish: {repo} exists and is public. Make it private, or set `private: false`."
        )
    with bars_if_wanted():
        commit: str = call_hub(
            repo,
            lambda: api.upload_folder(
                repo_id=repo,
                repo_type="dataset",
                folder_path=folder,
                delete_patterns=["data/*", "videos/*", "meta/*"],
                commit_message="Update the merged dataset",
            ),
        ).oid

    def move_tag() -> None:
        # LeRobot loads by this tag, and creating one that exists would leave it where it is.
        with contextlib.suppress(RevisionNotFoundError):
            api.delete_tag(repo, tag=TAG, repo_type="dataset")
        api.create_tag(repo, tag=TAG, revision=commit, repo_type="dataset")

    call_hub(repo, move_tag)
    return commit
