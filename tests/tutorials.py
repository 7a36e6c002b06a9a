"""Follows a page of docs/tutorials as its reader would.

| A fenced block | After the words | Is |
|---|---|---|
| any | as `NAME`: | saved as that file |
| `diff` | in `NAME`: | applied to that file |
| `sh` | | run, unless `NOT_RUN` comes before it |
| `text` | | what the last command printed, with `...` for what is left out |
"""

import os
import re
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT, run

from tests.testbed.tools import ROOT

NOT_RUN = "<!-- The tests do not run this block. -->"
_BLOCK = re.compile(r"(.*?)^```(\w*)\n(.*?)^```\n", re.S | re.M)
# With its unit if it is a duration or a size, as 59s may as well be 1m2s.
_NUMBER = re.compile(r"(?:-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?(?:[hms]|[ ]?[kKM]i?B)?)+")


def shape(line):
    return " ".join(_NUMBER.sub("0", line).split())


def assert_shown(shown, printed):
    """Each line that is shown was printed, in that order, but for its numbers and spacing."""
    lines = map(shape, printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(re.escape(shape(part)) for part in line.split("..."))
        assert any(re.fullmatch(pattern, each) for each in lines), f"no {line!r} in:\n{printed}"


class Tutorial:
    def __init__(self, name, folder, env):
        self._unread, self._folder = (ROOT / f"docs/tutorials/{name}.md").read_text(), folder
        self._env = env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}

    def follow(self, until=None):
        """Goes on up to the heading `until`, or to the end. Gives what each command printed."""
        end = self._unread.index(f"\n## {until}\n") if until else len(self._unread)
        text, self._unread = self._unread[:end], self._unread[end:]
        printed = []
        for words, language, body in _BLOCK.findall(text):
            file = re.search(r"\b(as|in)\s`([\w.]+)`:\s*\Z", words)
            if file and language == "diff":
                self.replace(file[2], _side(body, "-"), _side(body, "+"))
            elif file and file[1] == "as":
                (self._folder / file[2]).write_text(body)
            elif language == "text":
                assert_shown(body, printed[-1])
            else:
                assert language == "sh", f"nothing says what to do with:\n{body}"
                if NOT_RUN not in words:
                    printed.append(self.run(body))
        return printed

    def run(self, commands):
        options = {"cwd": self._folder, "env": self._env, "stdout": PIPE, "stderr": STDOUT}
        done = run(["sh", "-ec", commands], input="", text=True, **options)
        print(f"$ {commands}{done.stdout}")
        assert done.returncode == 0
        assert "Traceback" not in done.stdout
        return done.stdout

    def replace(self, file, old, new):
        text = (self._folder / file).read_text()
        assert text.count(old) == 1, f"{old!r} is not once in:\n{text}"
        (self._folder / file).write_text(text.replace(old, new))


def _side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (sign, " "))
