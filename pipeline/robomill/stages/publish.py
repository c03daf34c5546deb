"""Send the output elsewhere: a version to the mirror, or a dataset to the Hub."""

import os
from collections import Counter

from robomill.core.address import Address
from robomill.core.digest import digest_of
from robomill.core.errors import GateClosed, StoreError
from robomill.core.findings import Unreadable
from robomill.core.sides import TRAIN
from robomill.core.user_code import name_of
from robomill.report.card import DatasetCard
from robomill.report.document import Report
from robomill.sources.lerobot.scores import score_file, score_names
from robomill.stages.finish import manifest_of
from robomill.stages.gate import passed_selection, passed_verdict, require_unchanged
from robomill.stages.merge import arrangement_of, current_summary, write_verified
from robomill.stages.project import Project
from robomill.stages.split import require_split
from robomill.stages.train import require_training
from robomill.store.buckets.mirror import Mirror, Mirrored
from robomill.store.records import load, save
from robomill.store.stamps import read_stamp, reusable_files
from robomill.store.swap import staging
from robomill.store.versions import require_intact
from robomill.training.build import StatsSummary
from robomill.training.checks import RELATIVE_STATS
from robomill.training.written import WrittenDataset
from robomill.writers.lerobot.writer import LeRobotWriter
from robomill.writers.plan import whole_plan
from robomill.writers.protocol import Draft


def mirror(project: Project) -> tuple[str, Mirrored]:
    """Return the id of the version that the present inputs give, and what was sent of it."""
    version = str(manifest_of(project).version)
    folder = project.workspace.versions / version
    if read_stamp(folder) is None:
        raise GateClosed(f"versions/{version} is missing. Materialize manifest first.")
    require_intact(folder)
    target = Mirror(Address.parse(str(project.settings.mirror)))
    return version, target.put(folder, version, lambda: require_intact(folder))


def publish(project: Project, embodiment: str) -> tuple[str, bool]:
    """Return the commit with the dataset and its splits, and whether it was published before."""
    from robomill.store.hub import upload  # The client is slow to import.

    target, workspace = project.settings.publish[embodiment], project.workspace
    split = require_split(project, embodiment)
    training_key = require_training(project, embodiment, TRAIN)
    if (report := load(project.report / "report.json", Report)) is None:
        raise GateClosed("The report is missing. Materialize validation_report first.")
    for_card = (report, list(map(name_of, project.settings.checks)))
    key = digest_of(split.key, training_key, target, for_card, os.environ.get("HF_ENDPOINT"))
    record = workspace.state / "published" / f"{embodiment}.json"
    before = load(record, dict) or {}
    if before.get("key") == key:
        return before["commit"], True
    training, merged = workspace.training(embodiment), workspace.merged(embodiment)
    whole = arrangement_of(project, embodiment)
    # The training episodes come first. If there are no others, this is the merged dataset.
    plan = whole_plan(whole.selection, split.split.sides)
    with staging(workspace) as folder:
        draft = Draft(folder, reusable_files(training) | reusable_files(merged))
        write_verified(project, LeRobotWriter(draft, plan, whole, training, target.repo))
        require_unchanged(project)
        card = _card(project, embodiment, report, WrittenDataset(folder), training_key)
        # A score that stayed behind would be joined to other frames. Others' scores are not ours.
        scores = list(map(score_file, score_names(folder)))
        sent = before.get("scores", {})
        earlier = sent.get(target.repo, [])
        save(record, {"scores": sent | {target.repo: sorted({*earlier, *scores})}})
        try:
            commit = upload(folder, target, earlier, card.written_into)
        except Unreadable as error:
            raise StoreError(f"Publishing failed. {error}") from None
    save(record, {"key": key, "commit": commit, "scores": sent | {target.repo: scores}})
    return commit, False


def _card(
    project: Project, embodiment: str, report: Report, dataset: WrittenDataset, training_key: str
) -> DatasetCard:
    settings, stats = project.settings, project.workspace.stats(embodiment)
    summary = current_summary(project, stats, training_key, StatsSummary)
    advice = summary.notes if summary and (stats / RELATIVE_STATS).exists() else []
    recordings = {
        source.name: [own.shard.files.path for own in source.recordings.values()]
        for source in passed_verdict(project).sources
    }
    episodes = passed_selection(project, embodiment).episodes
    tasks = Counter(task for episode in episodes for task in episode.record.tasks)
    target, checks = settings.publish[embodiment], list(map(name_of, settings.checks))
    return DatasetCard(embodiment, target, dataset, report, tasks, recordings, checks, advice)
