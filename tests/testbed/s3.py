"""Real S3 servers, SeaweedFS and MinIO, on loopback."""

import contextlib
import dataclasses
import json
import os
import secrets
import signal
from collections.abc import Iterator
from pathlib import Path

from tests.testbed.processes import GRPC_OFFSET, Daemon, free_port, until
from tests.testbed.tools import require_linux, tool

REGION = "us-east-1"


@dataclasses.dataclass(frozen=True)
class Bucket:
    """A bucket, and keys that open it."""

    endpoint: str
    bucket: str
    access_key: str
    secret_key: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point an AWS client at this server and nowhere else."""
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self):
        """A boto3 client that never retries."""
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=30),
        )

    def keys(self, prefix: str = "") -> list[str]:
        paginator = self.client().get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self.bucket, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def read(self, key: str) -> bytes:
        return self.client().get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def write(self, key: str, data: bytes) -> None:
        self.client().put_object(Bucket=self.bucket, Key=key, Body=data)


class S3Server:
    """SeaweedFS with its data in `folder`. After `stop`, `start` brings back the same data."""

    def __init__(self, folder: Path) -> None:
        require_linux()
        self._weed = tool("weed")
        self._folder = folder
        self._ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        self._identities: list[dict] = []
        self._daemon: Daemon | None = None
        self.endpoint = f"http://127.0.0.1:{self._ports['s3']}"
        (folder / "data").mkdir(parents=True)
        self._admin = self._add_identity("probe", ["Admin"])

    def __enter__(self) -> "S3Server":
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the server unless it runs, and wait until it can be written and read."""
        if self._daemon:
            return
        self._daemon = Daemon(
            self._weed,
            "server",
            "-ip=127.0.0.1",
            "-dir=data",
            *(f"-{part}.port={port}" for part, port in self._ports.items()),
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=2000",
            "-volume.minFreeSpace=100MiB",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=identities.json",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
            log=self._folder / "seaweedfs.log",
            # Each bucket gets volumes of its own: one will do, in place of seven.
            env=os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
        )
        self._daemon.wait_until(self._serves)

    def stop(self) -> None:
        """End the server at once, as a crash would."""
        if self._daemon:
            self._daemon.kill()
            self._daemon = None
            for port in self._ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port + GRPC_OFFSET}.sock"):
                    leftover.unlink()

    def new_bucket(self) -> Bucket:
        """An empty bucket, with keys that may do anything on the server."""
        bucket = dataclasses.replace(self._admin, bucket=f"test-{secrets.token_hex(4)}")
        bucket.client().create_bucket(Bucket=bucket.bucket)
        # For 15 s after it starts, the server holds back a bucket's first write. Wait here.
        bucket.write("probe", b"ready")
        bucket.client().delete_object(Bucket=bucket.bucket, Key="probe")
        return bucket

    def limited_to(self, bucket: Bucket, prefix: str = "") -> Bucket:
        """`bucket` with new keys that open nothing else, and only the folder `prefix` if given."""
        assert self._daemon, "the server is stopped"
        scope = f"{bucket.bucket}/{prefix.strip('/')}/*" if prefix else bucket.bucket
        actions = [f"{action}:{scope}" for action in ("Read", "Write", "List")]
        limited = self._add_identity(bucket.bucket, actions)
        self._daemon.process.send_signal(signal.SIGHUP)
        until(lambda: _is_known(limited), "SeaweedFS to load the new keys")
        return limited

    def _add_identity(self, bucket: str, actions: list[str]) -> Bucket:
        access, secret = secrets.token_hex(10), secrets.token_hex(20)
        credentials = [{"accessKey": access, "secretKey": secret}]
        self._identities.append({"name": access, "credentials": credentials, "actions": actions})
        (self._folder / "identities.json").write_text(json.dumps({"identities": self._identities}))
        return Bucket(self.endpoint, bucket, access, secret)

    def _serves(self) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with contextlib.suppress(ClientError):  # It is there already after a restart.
                self._admin.client().create_bucket(Bucket=self._admin.bucket)
            self._admin.write("probe", b"ready")
            return self._admin.read("probe") == b"ready"
        except (BotoCoreError, ClientError):
            return False


@contextlib.contextmanager
def minio_bucket(folder: Path) -> Iterator[Bucket]:
    """An empty bucket on a MinIO of its own, with its data in `folder`."""
    from botocore.exceptions import BotoCoreError, ClientError

    require_linux()
    address = f"127.0.0.1:{free_port()}"
    bucket = Bucket(f"http://{address}", "test", secrets.token_hex(10), secrets.token_hex(20))
    env = {"MINIO_ROOT_USER": bucket.access_key, "MINIO_ROOT_PASSWORD": bucket.secret_key}
    env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    command = tool("minio"), "server", f"--address={address}", "data"
    daemon = Daemon(*command, log=folder / "minio.log", env=env | {"HOME": str(folder)})

    def make_bucket() -> bool:
        with contextlib.suppress(BotoCoreError, ClientError):
            return bool(bucket.client().create_bucket(Bucket=bucket.bucket))
        return False

    try:
        daemon.wait_until(make_bucket)
        yield bucket
    finally:
        daemon.kill()


def _is_known(keys: Bucket) -> bool:
    from botocore.exceptions import ClientError

    try:
        keys.client().list_buckets()
    except ClientError as error:
        return error.response["Error"]["Code"] != "InvalidAccessKeyId"
    return True
