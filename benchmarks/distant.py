"""A proxy on loopback that makes a server seem far away: PORT SERVER_PORT SECONDS.

For each line on its input, it prints how many bytes the server has sent through it. It shares the
cores with what is timed, and blocking sockets take a third of the processor time of asyncio's.
"""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable

_HOST = "127.0.0.1"


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _pass_on(source: socket.socket, target: socket.socket, before: Callable[[int], None]) -> None:
    buffer = memoryview(bytearray(2**18))
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(ConnectionError):
        while size := source.recv_into(buffer):
            before(size)
            target.sendall(buffer[:size])
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)  # This ends the other direction too.


def _accept(listener: socket.socket, server_port: int, seconds: float, sent: list[int]) -> None:
    """Only requests without a body pass here, so each piece from a client is one."""
    while True:
        client, server = listener.accept()[0], socket.create_connection((_HOST, server_port))
        _start(_pass_on, client, server, lambda _: time.sleep(seconds))
        _start(_pass_on, server, client, sent.append)


def main(port: int, server_port: int, seconds: float) -> None:
    sent: list[int] = []
    _start(_accept, socket.create_server((_HOST, port), backlog=1024), server_port, seconds, sent)
    for _ in sys.stdin:
        print(sum(sent), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
