"""Checks of episodes, sources and embodiments, and the verdict on them all."""
