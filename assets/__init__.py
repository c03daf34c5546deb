"""The Dagster layer. It translates between Dagster and the engine in `pipeline`."""
