"""Programs that run in the environment of requirements.txt, where robomill is not installed."""
