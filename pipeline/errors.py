"""Errors that a user can act on. The command line prints them without a traceback."""


class RobomillError(Exception):
    exit_code = 1


class SettingsError(RobomillError):
    """The call or the settings are wrong."""

    exit_code = 2


class GateClosed(RobomillError):
    """The data failed a check, or has not been checked as it is now."""
