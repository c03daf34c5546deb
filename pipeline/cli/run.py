"""The commands that go through Dagster, which is imported by name and only here."""

import contextlib
import importlib
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from pipeline.report.text import counted, printable, report_text
from pipeline.settings import find_settings_file, load_settings
from pipeline.stages.finish import prune
from pipeline.stages.head_start import head_start
from pipeline.stages.outcome import RunOutcome
from pipeline.stages.project import Project
from pipeline.store.records import replacing
from pipeline.store.workspace import waiting_lock

_INSTANCE = """\
telemetry: {enabled: false}
nux: {enabled: false}
# Capturing output starts processes for every run, and would hide the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor: {purge_after_days: {skipped: 1}}
"""
_WORKSPACE = (
    "load_from: [{python_module: {module_name: assets.definitions, location_name: robomill}}]\n"
)


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text)


def _prepare(config: Path | None) -> tuple[Path, Project]:
    """Refuse wrong settings before Dagster starts, and give it a home that keeps its history."""
    path = find_settings_file(config)
    project = Project(load_settings(path))
    project.require_apart(project.workspace.root)
    project.workspace.claim()
    home = project.workspace.state / "dagster"
    if not os.environ.get("DAGSTER_HOME"):
        os.environ["DAGSTER_HOME"] = str(home)
        if not (home / "dagster.yaml").exists():
            _write(home / "dagster.yaml", _INSTANCE)
    os.environ.update(ROBOMILL_CONFIG=str(path), DAGSTER_DISABLE_TELEMETRY="1")
    return path, project


def run_project(config: Path | None) -> int:
    path, project = _prepare(config)
    # Also keeps two first runs from setting up Dagster's databases at once.
    with waiting_lock(project.workspace.state / "command.lock"):
        with head_start(project) as stop:
            launch = importlib.import_module("assets.launch")
            outcome: RunOutcome = launch.run_everything(path, bool(project.settings.cluster), stop)
        if "validation_report" in outcome.assets:
            report = json.loads((project.report / "report.json").read_bytes())
            print(report_text(report, with_notes=False))
            for key, metadata in sorted(outcome.assets.items()):
                for line in _summary(key, metadata):
                    print(printable(line))
            print(f"Report: {project.report / 'index.html'}")
    for message in dict.fromkeys(outcome.messages):
        print(f"Error: {printable(message)}", file=sys.stderr)
    if not outcome.exit_code:
        is_idle = all(metadata.get("up_to_date", True) for metadata in outcome.assets.values())
        print(f"{'Nothing changed; up to date' if is_idle else 'Output'}: {project.workspace.root}")
    return outcome.exit_code


def _summary(key: str, metadata: dict[str, Any]) -> list[str]:
    kind = key.split("/")[0]
    lines = []
    if kind in ("merged", "training"):
        figures = [
            counted(metadata[f"{n}s"], n)
            for n in ("episode", "frame", "window")
            if f"{n}s" in metadata
        ]
        if windowless := metadata.get("episodes_without_window"):
            figures.append(f"{counted(len(windowless), 'episode')} too short for a window")
        lines.append(f"{key}: {', '.join(figures)}")
    elif kind == "norm_stats":
        for label in ("constant_dimensions", "near_constant_dimensions"):
            lines += [
                f"{key}: {label.replace('_', ' ')} of {k}: {v}" for k, v in metadata[label].items()
            ]
    elif kind == "splits":
        lines += [f"splits: {note}" for note in metadata.get("notes", ())]
    elif kind == "publish":
        lines.append(f"{key}: {metadata['repo']} at {metadata['commit']}")
    return [f"  {line}" for line in lines]


def start_ui(config: Path | None, port: int) -> int:
    path, project = _prepare(config)
    importlib.import_module("assets.build").build_definitions(path)
    workspace = project.workspace.state / "dagster/workspace.yaml"
    _write(workspace, _WORKSPACE)
    print(f"The UI starts at http://127.0.0.1:{port}. Stop it with Ctrl+C.", flush=True)
    # Dagster imports from the current folder, where a pipeline.py would hide the package.
    os.chdir(project.workspace.state)
    command = ["-m", "dagster", "dev", "-w", str(workspace), "-h", "127.0.0.1", "-p", str(port)]
    os.execv(sys.executable, [sys.executable, "-W", "ignore", *command])


def prune_cache(config: Path | None, everything: bool) -> int:
    project = Project(load_settings(find_settings_file(config)))
    freed = 0
    with contextlib.ExitStack() as stack:
        if project.workspace.state.is_dir():
            stack.enter_context(project.workspace.locked())
            freed = prune(project, everything)
    print(f"Freed {freed / 1e6:,.1f} MB.")
    return 0


def run_demo(folder: Path) -> int:
    from pipeline.demo.write import write_demo

    settings = write_demo(folder)
    print(f"Generated recordings and settings in {folder}. One episode is damaged on purpose.\n")
    exit_code = run_project(settings)
    print(f"\nSee the assets with: robomill ui -c {shlex.quote(str(settings))}")
    return exit_code
