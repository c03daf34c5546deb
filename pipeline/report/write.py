"""Write report.json and index.html."""

from pathlib import Path

from pipeline.catalog.verdict import Verdict
from pipeline.report.document import report_of
from pipeline.report.page import render_page
from pipeline.store.records import replacing, save


def has_report(folder: Path) -> bool:
    return (folder / "report.json").is_file() and (folder / "index.html").is_file()


def write_report(folder: Path, verdict: Verdict) -> None:
    report = report_of(verdict)
    page = render_page(verdict, report)
    save(folder / "report.json", report, indent=1)
    with replacing(folder / "index.html") as partial:
        partial.write_text(page, encoding="utf-8")
