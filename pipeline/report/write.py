"""Write report.json and index.html."""

from pathlib import Path

from pipeline.report.document import report_data
from pipeline.report.page import render_page
from pipeline.store.records import replacing, save
from pipeline.validation.verdict import Verdict


def has_report(folder: Path) -> bool:
    return (folder / "report.json").is_file() and (folder / "index.html").is_file()


def write_report(folder: Path, verdict: Verdict) -> None:
    data = report_data(verdict)
    page = render_page(verdict, data)
    save(folder / "report.json", data, indent=1)
    with replacing(folder / "index.html") as partial:
        partial.write_text(page, encoding="utf-8")
