"""The robomill engine. It never imports Dagster."""

import logging

__version__ = "0.2.0"

# Progress and notices go here. Only the command line prints them.
log = logging.getLogger("robomill")
log.addHandler(logging.NullHandler())
