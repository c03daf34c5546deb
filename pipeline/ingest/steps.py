"""Run a recipe's transforms in their order."""

from pipeline.ingest.recipe import Recipe
from pipeline.ingest.transforms import apply_transform
from pipeline.ingest.user_steps import run_transform
from pipeline.sources.episode import Episode


def transformed(episode: Episode, recipe: Recipe, id_: str | None) -> Episode:
    for step in recipe.source.transforms:
        if step.python:
            episode = run_transform(recipe.code[step.python], episode, recipe.source, id_)
        else:
            episode = apply_transform(episode, step)
    return episode
