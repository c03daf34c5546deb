"""The review page that `robomill ui` starts: SETTINGS_FILE SOCKET PARENT_PROCESS."""

import socket
import sys
from pathlib import Path

from pipeline.parallel import end_with
from pipeline.review.server import serve

if __name__ == "__main__":
    settings_file, descriptor, parent = sys.argv[1:]
    end_with(int(parent))
    serve(Path(settings_file), socket.socket(fileno=int(descriptor)))
