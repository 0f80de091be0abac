"""systemd's notification protocol: one datagram for each message."""

import contextlib
import os
import socket


def notify(message: str) -> None:
    """Sends `message` to systemd, if systemd started this process. Never blocks or fails."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.setblocking(False)
            line.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
