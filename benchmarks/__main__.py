"""Print the tables of docs/performance.md."""

import os
import subprocess
import tempfile
from pathlib import Path

import click

from benchmarks.compare import Comparison
from benchmarks.scale import scale_rows


@click.command()
@click.option("--lerobot", type=Path, required=True, help="Python of an environment with LeRobot.")
@click.option("--work", type=Path, help="Workloads from an earlier `benchmarks.workloads`.")
@click.option("--repeats", default=3, show_default=True)
@click.option("--scale", is_flag=True, help="Measure the large workloads instead.")
def main(lerobot: Path, work: Path | None, repeats: int, scale: bool) -> None:
    os.environ.update(
        HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DAGSTER_DISABLE_TELEMETRY="1"
    )
    with tempfile.TemporaryDirectory(prefix="robomill-bench-") as folder:
        scratch = Path(folder)
        os.environ["HF_DATASETS_CACHE"] = str(scratch / "datasets")
        if work is None:
            work = scratch / "work"
            subprocess.run(
                [lerobot, "-m", "benchmarks.workloads", work], check=True, capture_output=True
            )
        print("| Job | robomill | Against | Ratio | Target |\n|---|---|---|---|---|")
        rows = (
            scale_rows(work, scratch)
            if scale
            else Comparison(work, scratch, lerobot, repeats).rows()
        )
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


main()
