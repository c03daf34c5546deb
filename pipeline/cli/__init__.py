"""The `robomill` command."""
