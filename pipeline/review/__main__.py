"""The review page that `robomill ui` starts: SETTINGS_FILE SOCKET PARENT_PROCESS."""

import socket
import sys
from pathlib import Path

from pipeline.parallel import end_with
from pipeline.review.server import server_for
from pipeline.review.session import Session
from pipeline.review.subjects import SettingsFile

if __name__ == "__main__":
    settings_file, descriptor, parent = sys.argv[1:]
    end_with(int(parent))
    session = Session(SettingsFile(Path(settings_file)))
    server_for(session).run([socket.socket(fileno=int(descriptor))])
