"""A known dataset's files: from the run's store, or else from a mirror and into the store."""

import hashlib
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Sequence

from nasop.store import layout
from nasop_trial.data.places import Access
from nasop_trial.data.source import Tick
from nasop_trial.errors import Invalid
from nasop_trial.log import say

PAUSES = (0, 2, 10)  # before each round of tries

_TIMEOUT_SECONDS = 30
_MAX_BYTES = 1 << 28


def download(name: str, file: str, mirrors: Sequence[str], md5: str, access: Access) -> bytes:
    key, run = layout.dataset_key(name, file), access.run
    if run and (stored := run.get(key)) and _md5(stored) == md5:
        return stored
    content = _from_mirrors([mirror + file for mirror in mirrors], md5, access.tick)
    if run:
        run.put(key, content)
    return content


def _from_mirrors(urls: list[str], md5: str, tick: Tick) -> bytes:
    """From the first that gives the right bytes."""
    problems = {}
    for pause in PAUSES:
        time.sleep(pause if urls else 0)
        for url in list(urls):
            say(f"Downloading {url}")
            try:
                content = _fetch(url, tick)
            except (OSError, http.client.HTTPException) as error:
                problems[url] = str(error)
                if isinstance(error, urllib.error.HTTPError) and error.code in (403, 404, 410):
                    urls.remove(url)
                continue
            if _md5(content) == md5:
                return content
            problems[url] = "wrong checksum"  # as of a download that broke off
    causes = "; ".join(f"{url}: {problem}" for url, problem in problems.items())
    raise Invalid(f"cannot download the dataset; set data.path to a folder with it ({causes})")


def _fetch(url: str, tick: Tick) -> bytes:
    content = bytearray()
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        while len(content) < _MAX_BYTES and (chunk := response.read(1 << 16)):
            content += chunk
            tick()
    return bytes(content)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
