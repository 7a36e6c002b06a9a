"""Who is at the other end of a connection on localhost. Only Linux tells."""

import asyncio
import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_ESTABLISHED = "01"
_admitted: WeakSet[asyncio.BaseTransport] = WeakSet()


def is_another_user(transport: asyncio.BaseTransport) -> bool:
    """Root is none, as it could read the user's credentials anyway."""
    if transport in _admitted or sys.platform != "linux":
        return False
    own = transport.get_extra_info("socket")
    try:
        # A table that changes while it is read can skip a line.
        entry = _entry_of_peer(own) or _entry_of_peer(own)
        own.getpeername()  # which fails if the peer is not listed because it has left
    except OSError:
        return True
    # A socket that has been closed is listed as root's. One of Windows, under WSL, is not listed.
    if entry and (entry["state"] != _ESTABLISHED or int(entry["user"]) not in (0, os.getuid())):
        return True
    _admitted.add(transport)
    return False


def _entry_of_peer(own: socket.socket) -> re.Match[str] | None:
    peer, server = (
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (own.getpeername(), own.getsockname())
    )
    entry = re.compile(rf"{peer} \w*{server} (?P<state>\w\w)(?: +\S+){{3}} +(?P<user>\d+)")
    for table in _TABLES:
        with suppress(OSError):
            if found := entry.search(table.read_text()):
                return found
    return None
