"""Fan scanning and encoding out over Celery workers.

These assets only fill the shared cache. The assets below them are the same as on one machine,
and find their work done.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from assets import keys
from assets.project import PROJECT, failing_plainly, project_of
from pipeline.errors import SettingsError
from pipeline.settings.schema import Cluster
from pipeline.stages.merge import pending_encodes
from pipeline.stages.project import Project
from pipeline.validation.cache import forget_read_errors, pending_batches

_MOST_STEPS = 256  # A step costs seconds to start, so many small batches share one.


def celery(cluster: Cluster) -> dg.ExecutorDefinition:
    try:
        from dagster_celery import celery_executor
    except ModuleNotFoundError:
        raise SettingsError("cluster: needs the extra. Run `pip install '.[cluster]'`.") from None
    executor: dg.ExecutorDefinition = celery_executor.configured(
        cluster.model_dump(), name="celery"
    )
    return executor


def _fan_out(
    key: dg.AssetKey, deps: Sequence[dg.AssetKey], pending: Callable[[Project], Sequence[Any]]
) -> dg.AssetsDefinition:
    name = keys.step_name(key)
    ins = {f"after_{number}": dep for number, dep in enumerate(deps)}

    @dg.op(
        name=f"{name}__plan",
        ins={label: dg.In(dg.Nothing) for label in ins},
        out=dg.DynamicOut(),
        required_resource_keys=PROJECT,
    )
    def plan(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[Any]]:
        with failing_plainly():
            batches = pending(project_of(context))
        for step in range(min(len(batches), _MOST_STEPS)):
            yield dg.DynamicOutput(batches[step::_MOST_STEPS], str(step))

    @dg.op(name=f"{name}__work")
    def work(batches: Any) -> int:
        with failing_plainly():
            for batch in batches:
                batch.run()
        return len(batches)

    @dg.op(name=f"{name}__collect")
    def collect(counts: list[int]) -> dg.Output[None]:
        return dg.Output(None, metadata={"batches": sum(counts), "up_to_date": not counts})

    @dg.graph(name=name, ins={label: dg.GraphIn() for label in ins})
    def spread(**after: Any) -> Any:
        return collect(plan(**after).map(work).collect())

    return dg.AssetsDefinition.from_graph(
        spread, keys_by_input_name=ins, keys_by_output_name={"result": key}, group_name="cluster"
    )


def scans_asset(name: str) -> dg.AssetsDefinition:
    def pending(project: Project) -> Sequence[Any]:
        scans = project.planned_scans(name, project.locate(name, refresh=True))
        forget_read_errors(scans)
        return pending_batches(scans, name)

    return _fan_out(dg.AssetKey(["cluster", "scans", name]), [], pending)


def encodes_asset(embodiment: str) -> dg.AssetsDefinition:
    key = dg.AssetKey(["cluster", "encodes", embodiment])
    return _fan_out(key, [keys.REPORT], lambda project: pending_encodes(project, embodiment))
