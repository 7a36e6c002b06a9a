"""A folder or an S3 bucket behind one interface, and what nasop keeps there."""

from nasop.store.base import Store, StoreError
from nasop.store.folder import FolderStore
from nasop.store.opening import ensure_bucket, honours_create, lock_run, open_root, open_store
from nasop.store.s3_client import Credentials

__all__ = [
    "Credentials",
    "FolderStore",
    "Store",
    "StoreError",
    "ensure_bucket",
    "honours_create",
    "lock_run",
    "open_root",
    "open_store",
]
