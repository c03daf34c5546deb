"""The robomill engine. It never imports Dagster."""

__version__ = "0.1.0"
