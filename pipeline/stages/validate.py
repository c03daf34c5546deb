"""Judge all sources, write the report, and open or close the gate."""

from pipeline.digest import digest_of
from pipeline.report.write import has_report, write_report
from pipeline.stages.project import Project, SavedVerdict
from pipeline.store.records import load, save
from pipeline.validation.verdict import Verdict, judge


def current_verdict(project: Project) -> Verdict:
    scans = [project.scan(name) for name in project.settings.sources]
    if project.shared_flags:
        unknown = set.intersection(*({f.problem for f in scan.unknown_keys} for scan in scans))
        for scan in scans:
            scan.findings = [
                f for f in scan.findings if f not in scan.unknown_keys or f.problem in unknown
            ]
    return judge(project.settings, scans)


def validate(project: Project) -> Verdict:
    verdict = current_verdict(project)
    merge_keys = {name: selection.key for name, selection in verdict.selections.items()}
    folders = [folder.name for scan in verdict.scans for folder in scan.folders]
    saved = SavedVerdict(
        project.inputs({scan.name: scan.located for scan in verdict.scans}),
        verdict.passed,
        digest_of(
            [scan.settings for scan in verdict.scans],
            folders,
            verdict.findings,
            verdict.blocking,
            merge_keys,
        ),
        merge_keys,
        folders,
    )
    before = load(project.verdict_file, SavedVerdict)
    if before is None or before.report_key != saved.report_key or not has_report(project.report):
        project.verdict_file.unlink(missing_ok=True)
        write_report(project.report, verdict)
    save(project.verdict_file, saved)
    return verdict
