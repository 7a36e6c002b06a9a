"""A stream of bytes as lines, in bounded memory."""

MAX_LINE_BYTES = 256 << 10


class Redrawn(bytes):
    """A line that follows a carriage return, and so is drawn over the one before."""

    __slots__ = ()


class LineSplitter:
    """Cuts a stream into lines at \\n and \\r, leaving out empty and overlong ones."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._follows_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        *ended, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        lines, end = [], -1
        for piece in ended:
            self._extend(piece)
            lines += self.finish()
            end += len(piece) + 1
            self._follows_return = chunk[end] == ord("\r")
        self._extend(rest)
        return lines

    def finish(self) -> list[bytes]:
        """The line that the stream ended in, if any."""
        line = Redrawn(self._line) if self._follows_return else bytes(self._line)
        self._line.clear()
        return [line] if 0 < len(line) <= MAX_LINE_BYTES else []

    def _extend(self, piece: bytes) -> None:
        # One byte too many is enough to know that the line is overlong.
        self._line += piece[: MAX_LINE_BYTES + 1 - len(self._line)]


class WholeLines:
    """Cuts a stream into pieces that each give a new LineSplitter the lines that they end."""

    def __init__(self) -> None:
        self._rest = b""  # from the last line break on

    def feed(self, chunk: bytes) -> bytes:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        if end < 0:
            self._rest = (self._rest + chunk)[: MAX_LINE_BYTES + 2]
            return b""
        whole, self._rest = self._rest + chunk[: end + 1], chunk[end:]
        return whole

    def finish(self) -> bytes:
        """The line that the stream ended in, if any."""
        return self.feed(b"\n") if self._rest.strip(b"\r\n") else b""
