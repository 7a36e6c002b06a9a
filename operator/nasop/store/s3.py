"""A store in an S3 bucket, below a prefix."""

import io
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from nasop.store.base import Store, StoreError, check_key, prefix_of
from nasop.store.files import explained, write_file
from nasop.store.s3_client import Connection, answer_of

if TYPE_CHECKING:
    from boto3.s3.transfer import TransferConfig
    from mypy_boto3_s3 import S3Client

PART_BYTES = 16 << 20
CONFLICT_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)


class S3Store(Store):
    def __init__(self, connection: Connection, prefix: str) -> None:
        self._connection = connection
        self._bucket = connection.bucket
        self._prefix = prefix
        self.url = f"s3://{self._bucket}/{prefix}".removesuffix("/")

    def child(self, folder: str) -> "S3Store":
        return S3Store(self._connection, self._prefix + prefix_of(folder))

    def get(self, key: str, limit: int | None = None) -> bytes | None:
        with self._client("read", key) as client:
            body = self._open(client, key, limit)
            if body is None:
                return None
            with closing(body):
                return body.read()[:limit]

    def put(self, key: str, data: bytes) -> None:
        with self._client("write", key) as client:
            if len(data) > PART_BYTES:
                client.upload_fileobj(
                    io.BytesIO(data), **self._address(key), Config=_transfer_config()
                )
            else:
                client.put_object(**self._address(key), Body=data)

    @property
    def lacks_condition(self) -> bool:
        """Known only after a `create`."""
        return self._connection.lacks_condition

    def create(self, key: str, data: bytes) -> bool:
        if not self.lacks_condition and (is_new := self._create(key, data)) is not None:
            return is_new
        # No lock, but it still stops a rival that comes later.
        if is_free := self.get(key, 1) is None:
            self.put(key, data)
        self._connection.lacks_condition = True
        return is_free

    def _create(self, key: str, data: bytes) -> bool | None:
        """None if the server does not implement the condition."""
        # A retry can run into its own first try. The mark tells that from a rival's equal bytes.
        mark = {"writer": uuid.uuid4().hex}
        address = self._address(key)
        with self._client("write", key) as client:
            for pause in CONFLICT_PAUSES:
                try:
                    client.put_object(**address, Body=data, IfNoneMatch="*", Metadata=mark)
                    return True
                except client.exceptions.ClientError as error:
                    status, code = answer_of(error)
                    if status == 501 or code == "NotImplemented":
                        return None
                    if status == 412:
                        found = client.head_object(**address)["Metadata"]
                        return mark["writer"] in found.values()
                    if status != 409:
                        raise
                time.sleep(pause)
        raise StoreError(f"cannot write {self.url}/{key}: other writes keep conflicting with it")

    def upload(self, key: str, source: Path) -> None:
        with explained("read", source):
            file = source.open("rb")
        with file, self._client("write", key) as client:
            client.upload_fileobj(file, **self._address(key), Config=_transfer_config())

    def copy(self, key: str, new_key: str) -> None:
        source: Any = self._address(key)
        with self._client("write", new_key) as client:
            client.copy(source, **self._address(new_key), Config=_transfer_config())

    def download(self, key: str, target: Path) -> bool:
        with self._client("read", key) as client:
            body = self._open(client, key, None)
            if body is None:
                return False
            with closing(body), explained("write", target):
                return write_file(target, body)

    def keys(self, folder: str, after: str = "") -> list[str]:
        prefix = prefix_of(folder)
        # SeaweedFS orders by name, so it puts all of a/ before a.txt. A start that is cut before
        # the first character which sorts below the slash is early enough in either order.
        stem = re.split(r"[\0-/]", after.removeprefix(prefix))[0][:-1]
        start = (
            {"StartAfter": self._prefix + prefix + stem}
            if stem and after.startswith(prefix)
            else {}
        )
        names = (
            item["Key"].removeprefix(self._prefix)
            for page in self._pages(folder, **start)
            for item in page.get("Contents", [])
        )
        # Consoles stand for a folder with a key that ends in a slash.
        return sorted(name for name in names if name > after and not name.endswith("/"))

    def sizes(self, folder: str) -> dict[str, int]:
        items = (item for page in self._pages(folder) for item in page.get("Contents", []))
        found = {item["Key"].removeprefix(self._prefix): item["Size"] for item in items}
        return {key: size for key, size in found.items() if key and not key.endswith("/")}

    def folders(self, folder: str) -> list[str]:
        return sorted(
            item["Prefix"].split("/")[-2]
            for page in self._pages(folder, Delimiter="/")
            for item in page.get("CommonPrefixes", [])
        )

    def delete(self, keys: Iterable[str]) -> None:
        # One by one: the bulk call needs a checksum on which servers disagree.
        for key in keys:
            with self._client("delete", key) as client:
                try:
                    client.delete_object(**self._address(key))
                except client.exceptions.ClientError as error:
                    if answer_of(error)[1] != "NoSuchKey":
                        raise

    def ensure_bucket(self) -> None:
        with self._connection.client("open or create", f"s3://{self._bucket}") as client:
            try:
                # Unlike a HEAD, a listing that fails says why.
                client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
                return
            except client.exceptions.NoSuchBucket:
                region = client.meta.region_name
            place: dict[str, Any] = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            try:
                client.create_bucket(Bucket=self._bucket, **{} if region == "us-east-1" else place)
            except client.exceptions.ClientError as error:
                if answer_of(error)[0] != 409:  # someone else was quicker
                    raise

    def _client(self, verb: str, key: str) -> AbstractContextManager["S3Client"]:
        return self._connection.client(verb, f"{self.url}/{key}".removesuffix("/"))

    def _address(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + check_key(key)}

    def _open(self, client: "S3Client", key: str, limit: int | None) -> IO[bytes] | None:
        part: dict[str, Any] = {} if limit is None else {"Range": f"bytes=0-{max(limit - 1, 0)}"}
        try:
            found = client.get_object(**self._address(key), **part)
        except client.exceptions.ClientError as error:
            status, code = answer_of(error)
            if code == "NoSuchKey":
                return None
            if status != 416:
                raise
            return io.BytesIO()  # an empty value has no first byte
        if found.get("ETag") == '""' and not found["ContentLength"]:
            found["Body"].close()
            return None  # SeaweedFS answers so for a folder
        return cast(IO[bytes], found["Body"])

    def _pages(self, folder: str, **options: Any) -> Iterator[Any]:
        prefix = self._prefix + prefix_of(folder)
        with self._client("list", folder) as client:
            paginator = client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self._bucket, Prefix=prefix, **options)


def _transfer_config() -> "TransferConfig":
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(
        multipart_threshold=PART_BYTES,
        multipart_chunksize=PART_BYTES,
        max_concurrency=4,
        preferred_transfer_client="classic",
    )
