import uuid

import pytest

from nasop.store import Credentials, open_store
from tests.experiments import open_bucket
from tests.testbed.s3 import minio_bucket


@pytest.fixture(scope="session")
def bucket(s3_server):
    """One bucket for all these tests, as a new one is slow to take its first write."""
    s3_server.start()
    bucket = s3_server.new_bucket()
    bucket.write("warm", b"up")  # with more patience than the store has
    return bucket


@pytest.fixture
def connect(s3_server, bucket):
    """Opens this test's own prefix of the bucket; any argument of `open_store` may differ."""
    s3_server.start()
    prefix = uuid.uuid4().hex

    def connect(url=f"{bucket.url}/{prefix}", **changes):
        keys = Credentials(bucket.access_key, bucket.secret_key)
        return open_store(url, **{"endpoint": bucket.endpoint, "credentials": keys} | changes)

    return connect


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_bucket(tmp_path_factory.mktemp("minio")) as bucket:
        yield bucket


@pytest.fixture(params=["folder", "s3", "minio"])
def store(request, tmp_path):
    if request.param == "folder":
        return open_store(tmp_path / "store")
    if request.param == "minio":
        return open_bucket(request.getfixturevalue("minio"), uuid.uuid4().hex)
    return request.getfixturevalue("connect")()
