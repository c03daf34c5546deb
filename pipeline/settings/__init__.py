"""The settings file: its schema, and loading it."""

from pipeline.settings.load import find_settings_file, load_settings, parse_settings
from pipeline.settings.schema import Settings, Source

__all__ = ["Settings", "Source", "find_settings_file", "load_settings", "parse_settings"]
