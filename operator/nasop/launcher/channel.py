"""JSON lines over a Unix socket, each perhaps with a descriptor beside it."""

from __future__ import annotations

import json
import os
import socket
import threading
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

_CHUNK_BYTES = 1 << 14


class Channel:
    """It never reads past a message, so it can be polled, or handed to another process."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._sending = threading.Lock()

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    @classmethod
    def of_descriptor(cls, fd: int) -> Channel:
        os.set_inheritable(fd, False)
        sock = socket.socket(fileno=fd)
        sock.setblocking(True)  # whatever default timeout the user's code has set
        return cls(sock)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: Message, fd: int | None = None) -> None:
        """Raises OSError if the other end is gone. `fd` stays open."""
        data = json.dumps(message).encode() + b"\n"
        with self._sending:
            sent = 0 if fd is None else socket.send_fds(self._socket, [data], [fd])
            if sent < len(data):
                self._socket.sendall(data[sent:])

    def receive(self) -> tuple[Message, int | None] | None:
        """None at the end. The caller closes the descriptor."""
        line, fds = bytearray(), []
        with suppress(OSError):
            while ahead := self._socket.recv(_CHUNK_BYTES, socket.MSG_PEEK):
                size = ahead.find(b"\n") + 1 or len(ahead)
                data, received, _, _ = socket.recv_fds(self._socket, size, 1)
                line += data
                for fd in received:
                    os.set_inheritable(fd, False)
                    fds.append(fd)
                if line.endswith(b"\n"):
                    return json.loads(line), fds[0] if fds else None
        for fd in fds:
            os.close(fd)
        return None

    def is_at_end(self) -> bool:
        """Waits as `receive` does, but takes nothing."""
        with suppress(OSError):
            return not self._socket.recv(1, socket.MSG_PEEK)
        return True

    def shutdown(self, how: int = socket.SHUT_RDWR) -> None:
        """Ends the connection for every process and thread that shares this end."""
        with suppress(OSError):
            self._socket.shutdown(how)

    def close(self) -> None:
        """Ends the connection, and wakes a thread that waits in `receive`."""
        self.shutdown()
        self.release()

    def release(self) -> None:
        """Closes this process's copy alone, as after a fork."""
        self._socket.close()
