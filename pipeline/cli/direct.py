"""`check` and `merge`: the engine without Dagster and without a settings file."""

import contextlib
import itertools
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.errors import GateClosed, SettingsError
from pipeline.report.document import report_data
from pipeline.report.text import counted, report_text
from pipeline.settings import Settings, parse_settings
from pipeline.settings.load import parse_value
from pipeline.stages.project import Project
from pipeline.store.folder import require_ours
from pipeline.validation.verdict import Verdict, judge


def source_names(paths: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise SettingsError(f"{path} is given twice.")
    for path in map(Path.absolute, paths):
        shown = path.resolve() if path.name in ("", "..") else path
        # An RLDS dataset's own folder is named by its version.
        stem = shown.parent.name if re.fullmatch(r"[\d.]+\.\d+", shown.name) else shown.name
        stem = re.sub(r"(\.(hdf5|h5|mcap|zarr|zip))+$", "", stem)
        base = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:90] or "source"
        names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
        named[next(name for name in names if name not in named)] = path
    return named


def settings_for(
    paths: Sequence[Path], flags: Mapping[str, Any], output: Path, **top: Any
) -> Settings:
    given = {key: value for key, value in flags.items() if value not in (None, (), {})}
    given |= {key: parse_value(key, text) for key, text in given.pop("others", {}).items()}
    if "exclude_episodes" in given and len(paths) > 1:
        raise SettingsError("exclude_episodes: with several sources, use a settings file.")
    sources = {name: {**given, "path": str(path)} for name, path in source_names(paths).items()}
    return parse_settings({"sources": sources, "output": output, **top}, Path.cwd(), "Wrong flags")


@contextlib.contextmanager
def looking_at(path: Path, flags: Mapping[str, Any], **top: Any) -> Iterator[Verdict]:
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(settings_for([path], flags, Path(scratch), **top), for_merging=False)
        yield judge(project.settings, [project.scan(name) for name in project.settings.sources])


def check_path(path: Path, flags: Mapping[str, Any], as_json: bool, deep: bool) -> int:
    with looking_at(path, flags, deep=deep) as verdict:
        report = report_data(verdict)
    print(json.dumps(report, indent=1) if as_json else report_text(report))
    # Data that needs a setting before it can be checked has not passed, but the call was right.
    return (
        2 if any(f.code == "setting-wrong" for f in verdict.blocking) else int(not verdict.passed)
    )


def merge_paths(
    paths: Sequence[Path], output: Path, flags: Mapping[str, Any], top: Mapping[str, Any]
) -> int:
    report, summary, exit_code = merge_into(paths, output, flags, top)
    print(report_text(report))
    if summary:
        figures = (
            f"{counted(summary['episodes'], 'episode')} and {counted(summary['frames'], 'frame')}"
        )
        print(f"Merged {figures} into {output}")
    print(f"Report: {report_folder(output) / 'index.html'}")
    return exit_code


def report_folder(output: Path) -> Path:
    return Path(f"{output.resolve()}.report")


def merge_into(
    paths: Sequence[Path], output: Path, flags: Mapping[str, Any], top: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any] | None, int]:
    """Return the report, a summary of the dataset if it was written, and the exit code."""
    from pipeline.stages.finish import prune
    from pipeline.stages.merge import merge
    from pipeline.stages.validate import validate

    folder = report_folder(output)
    project = Project(settings_for(paths, flags, folder, **top), report=folder, shared_flags=True)
    project.require_apart(output)
    project.require_apart(folder)
    require_ours(output.resolve())
    with project.workspace.locked():
        exit_code, summary = validate(project).exit_code, None
        try:
            if not exit_code:
                result = merge(project, project.settings.embodiment_names[0], output.resolve())
                if result.findings:
                    problems = " ".join(finding.problem for finding in result.findings[:5])
                    raise GateClosed(f"The merged dataset failed its own checks. {problems}")
                summary = result.summary
        except GateClosed:
            if json.loads((folder / "report.json").read_bytes())["passed"]:
                raise
            exit_code = 1  # A bad picture, met while encoding; the report names it.
        prune(project, everything=summary is not None)
        return json.loads((folder / "report.json").read_bytes()), summary, exit_code
