"""From a URL to a store that is ready for a run."""

import re
import uuid
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from nasop.protocol import StoreAddress
from nasop.store.base import Store, StoreError, prefix_of
from nasop.store.folder import FolderStore
from nasop.store.s3 import S3Store
from nasop.store.s3_client import Connection, Credentials


def open_store(
    url: str | Path,
    *,
    endpoint: str | None = None,
    region: str | None = None,
    credentials: Credentials | None = None,
) -> Store:
    """The store at a folder's path or at `s3://bucket/prefix`. Nothing is read or written yet.

    Without `credentials`, S3 is reached with those of the environment, as by any AWS tool.
    """
    url = str(url)
    if not url.strip() or "\0" in url:
        raise StoreError("a store is a folder or s3://bucket/prefix, and this one has no name")
    # One slash is enough, so that a mistyped URL does not quietly become a folder called "s3:".
    scheme = re.match(r"\s*([A-Za-z][A-Za-z0-9+]+):/", url)
    if not scheme:
        return FolderStore(Path(url))
    # The URL is not echoed, as people put keys into URLs.
    if scheme[1].lower() != "s3":
        raise StoreError(f"a store is a folder or s3://bucket/prefix, not a {scheme[1]}:// URL")
    address = re.fullmatch(r"(?i:s3)://([A-Za-z0-9._-]+)(/.*)?", url.strip())
    if not address:
        raise StoreError(
            "an S3 store is written s3://bucket/prefix; its endpoint and keys are given separately"
        )
    prefix = prefix_of((address[2] or "").strip("/"))
    return S3Store(Connection(address[1], endpoint, region, credentials), prefix)


def open_root(address: StoreAddress) -> Store:
    """The whole store that a worker is told of, with the credentials of its environment."""
    return open_store(address.url, endpoint=address.endpoint, region=address.region)


def ensure_bucket(store: Store) -> None:
    """Makes the store's bucket if it is missing. A folder is made by its first write."""
    if isinstance(store, S3Store):
        store.ensure_bucket()


def lock_run(store: Store) -> AbstractContextManager[None]:
    """Keeps a second process off a run in a folder. In S3 the journal alone settles races."""
    return store.lock() if isinstance(store, FolderStore) else nullcontext()


def honours_create(store: Store) -> bool:
    """Whether `create` really refuses a key that exists. Some S3 servers lack the condition."""
    key = f".probe-{uuid.uuid4().hex}"
    try:
        honoured = store.create(key, b"first") and not store.create(key, b"second")
        if isinstance(store, S3Store) and store.lacks_condition:
            return False
        return honoured and store.get(key) == b"first"
    finally:
        with suppress(StoreError):  # a bucket may forbid deleting
            store.delete([key])
