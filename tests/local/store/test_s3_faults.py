"""A real S3 server, reached wrongly or through a relay that spoils chosen requests."""

import http.client
import socket
import threading
import time
import traceback
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nasop.store import Credentials, StoreError, ensure_bucket, honours_create, s3, s3_client
from nasop.store.journal import Journal
from nasop.store.stopfile import read_stop_file, write_stop_file
from tests.experiments import open_bucket


class Relay(BaseHTTPRequestHandler):
    """Spends one of the server's `faults` on each request, and passes on the rest untouched."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.close_connection = True
        self.server.requests.append(self.command)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match self.server.faults.pop(0) if self.server.faults else None:
            case (status, code, *message):
                error = f"<Error><Code>{code}</Code><Message>{''.join(message)}</Message></Error>"
                error = (
                    f"<Response>{error}</Response>" if self.command == "POST" else error
                ).encode()
                where = {"Location": self.server.upstream, "x-amz-bucket-region": "eu-west-1"}
                self.answer(status, where | {"Content-Length": len(error)}, error)
            case bytes() as text:
                self.answer(200, {"Content-Length": len(text)}, text)
            case "lose the answer":
                self.forward(body)
            case "cut the answer":
                status, headers, data = self.forward(body)
                self.answer(status, headers, data[:-1])
            case "cut the request":
                self.forward_head()
            case "ignore the condition":
                self.answer(200, {"Content-Length": 0}, b"")
            case None:
                self.answer(*self.forward(body))

    do_PUT = do_POST = do_HEAD = do_DELETE = do_GET

    def forward(self, body):
        address = self.server.upstream.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=30)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            headers, data = dict(response.headers), response.read()
        headers.pop("Transfer-Encoding", None)
        return response.status, {"Content-Length": len(data)} | headers, data

    def forward_head(self):
        address = self.server.upstream.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=30)) as upstream:
            upstream.request(self.command, self.path, None, dict(self.headers))
            upstream.sock.recv(4096)  # 100 Continue
        time.sleep(0.3)  # for the server to store what it would

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def relay(bucket, connect):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.faults, server.requests = bucket.endpoint, [], []
        server.store = connect(endpoint=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def silent_port():
    """Bound, so that nobody else answers there. It refuses connections until told to listen."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def url_of(port):
    return f"http://127.0.0.1:{port.getsockname()[1]}"


def test_a_missing_bucket_is_not_a_missing_key(connect, bucket, tmp_path):
    store = connect(f"{bucket.url}-absent/prefix")
    for call in (store.get, store.keys, store.folders, lambda k: store.download(k, tmp_path / k)):
        with pytest.raises(StoreError, match="no such bucket"):
            call("key")
    ensure_bucket(store)
    assert store.get("key") is None


def test_a_wrong_key_is_named_but_not_shown(connect, bucket):
    wrong = "not-the-key"
    for keys in [
        (wrong, bucket.secret_key),
        (bucket.access_key, wrong),
        (bucket.access_key + "\n", bucket.secret_key),
    ]:
        with pytest.raises(StoreError, match="wrong key") as error:
            connect(credentials=Credentials(*keys)).get("key")
        shown = "".join(traceback.format_exception(error.value))
        assert not any(key.strip() in shown for key in keys)


def test_another_tenants_folder_is_denied(connect, bucket, s3_server):
    tenant = s3_server.limited_to(bucket, "tenant")
    root = connect(bucket.url, credentials=Credentials(tenant.access_key, tenant.secret_key))
    ensure_bucket(root.child("tenant"))
    assert root.get("tenant/key") is None
    with pytest.raises(StoreError, match="access denied"):
        root.get("other/key")


def test_missing_credentials_are_looked_for_again(connect, bucket, monkeypatch):
    store = connect(credentials=None)
    with pytest.raises(StoreError, match="no credentials"):
        store.get("key")
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    assert store.get("key") is None


def test_given_credentials_ignore_the_environments(connect, monkeypatch):
    for name in ("PROFILE", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.setenv(f"AWS_{name}", "ambient")
    assert connect().get("key") is None


def test_given_credentials_never_go_to_the_environments_endpoint(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", bucket.endpoint)
    connection = s3_client.Connection("bucket", None, None, Credentials("id", "secret"))
    with connection.client("inspect", "the client") as client:  # which sends nothing
        address = client.meta.endpoint_url
    assert address == "https://s3.amazonaws.com"


def test_a_server_that_is_down_or_hangs_is_unreachable(connect, silent_port, monkeypatch):
    monkeypatch.setattr(s3_client, "READ_SECONDS", 0.1)
    store = connect(endpoint=url_of(silent_port))
    with pytest.raises(StoreError, match="unreachable: no connection"):
        store.get("key")
    silent_port.listen()
    with pytest.raises(StoreError, match="unreachable: it did not answer in time"):
        store.get("key")


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (503, "SlowDown", "throttled"),
        (429, "", "throttled"),
        (507, "XMinioStorageFull", "the disk is full"),
        (500, "InternalError", "is failing"),
        (404, "", "is it an S3 server"),
        (400, "KMS.DisabledException", "KMS refused .* .HTTP 400 KMS.DisabledException"),
        (301, "PermanentRedirect", "redirect, which is never followed"),
        (307, "TemporaryRedirect", "redirect, which is never followed"),
    ],
)
def test_a_refusal_is_explained(relay, status, code, cause):
    relay.faults += [(status, code)] * s3_client.TRIES
    with pytest.raises(StoreError, match=cause):
        relay.store.get("key")


def test_a_cut_answer_is_never_taken_for_the_value(relay, tmp_path):
    relay.store.put("key", b"value")
    relay.faults += ["cut the answer"] * 2
    with pytest.raises(StoreError, match="connection broke"):
        relay.store.get("key")
    with pytest.raises(StoreError, match="connection broke"):
        relay.store.download("key", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_write_that_is_cut_short_leaves_nothing_behind(relay):
    relay.faults.append("cut the request")
    assert relay.store.create("key", b"value")  # at its second try
    assert relay.store.get("key") == b"value"


def test_a_retried_create_knows_its_own_write_from_an_equal_one(relay):
    relay.faults.append("lose the answer")
    assert relay.store.create("key", b"value")
    relay.faults.append("lose the answer")
    assert not relay.store.create("key", b"value")


def test_a_conflict_is_retried_but_not_for_ever(relay, monkeypatch):
    monkeypatch.setattr(s3, "CONFLICT_PAUSES", (0, 0, 0))
    relay.faults += [(409, "ConditionalRequestConflict")] * 5
    with pytest.raises(StoreError, match="conflicting"):
        relay.store.create("key", b"value")
    assert relay.store.create("key", b"value")


def test_a_server_that_ignores_the_condition_is_found_out(relay):
    relay.faults += [None, "ignore the condition"]
    assert not honours_create(relay.store)
    assert relay.store.keys("") == []


@pytest.mark.parametrize("status", [501, 400])
def test_a_server_that_refuses_the_condition_still_keeps_a_journal(relay, status):
    relay.faults.append((status, "NotImplemented"))
    assert Journal(relay.store.child("run")).append(b"first")
    assert not Journal(relay.store.child("run")).append(b"late")
    assert relay.requests == ["PUT", "GET", "PUT", "GET", "GET"]
    assert Journal(relay.store.child("run")).load() == (None, [b"first"])
    assert not honours_create(relay.store)


def test_a_denial_by_kms_is_not_taken_for_the_buckets(relay):
    message = "User: arn:hidden is not authorized to perform: kms:GenerateDataKey on resource: key"
    relay.faults += [(403, "AccessDenied", message), (403, "AccessDenied", "Access Denied")]
    with pytest.raises(StoreError, match="KMS refused kms:GenerateDataKey with the bucket's key"):
        relay.store.put("key", b"value")
    with pytest.raises(StoreError, match="access denied by http"):
        relay.store.put("key", b"value")


@pytest.fixture
def with_role(relay, connect, tmp_path, monkeypatch):
    """A store with a workload identity, for which the relay plays STS."""
    (tmp_path / "token").write_text("hidden")
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/nasop")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{relay.server_port}")
    return connect(credentials=None, endpoint=f"http://127.0.0.1:{relay.server_port}")


def test_a_refusal_by_sts_is_named_at_first_and_on_renewal(relay, with_role, bucket):
    granted = (
        "<Response><AssumeRoleWithWebIdentityResult><Credentials>"
        f"<AccessKeyId>{bucket.access_key}</AccessKeyId>"
        f"<SecretAccessKey>{bucket.secret_key}</SecretAccessKey><SessionToken/>"
        "<Expiration>2999-01-01T00:00:00Z</Expiration>"
        "</Credentials></AssumeRoleWithWebIdentityResult></Response>"
    ).encode()
    relay.faults += [(403, "AccessDenied"), granted]
    with pytest.raises(StoreError, match=r"STS refused AssumeRoleWithWebIdentity .HTTP 403 Access"):
        with_role.get("key")
    assert with_role.get("key") is None
    relay.faults += [(400, "ExpiredToken"), (400, "InvalidIdentityToken")]  # from S3, then STS
    with pytest.raises(StoreError, match=r"STS refused .* InvalidIdentityToken"):
        with_role.get("key")


def test_an_sts_that_is_away_and_a_missing_token_are_named(
    with_role, silent_port, tmp_path, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", url_of(silent_port))
    with pytest.raises(StoreError, match="no credentials: STS is unreachable"):
        with_role.get("key")
    (tmp_path / "token").unlink()
    with pytest.raises(StoreError, match=f"cannot read {tmp_path}/token, the token for STS"):
        with_role.get("key")


def test_minios_refusals_are_explained(minio):
    with pytest.raises(StoreError, match="wrong key"):
        open_bucket(replace(minio, secret_key="not-the-key")).get("key")
    store = open_bucket(replace(minio, bucket="absent"))
    with pytest.raises(StoreError, match="no such bucket"):
        store.get("key")
    ensure_bucket(store)
    assert honours_create(store)


@pytest.mark.parametrize("url", ["gs://bucket/runs", "az://container", "abfss://c@account/runs"])
def test_another_clouds_url_is_refused(connect, url):
    with pytest.raises(StoreError, match="a store is a folder or s3://bucket/prefix, not a"):
        connect(url)


def test_catching_up_on_nothing_is_one_request(relay):
    assert Journal(relay.store).catch_up() == []
    assert relay.requests == ["GET"]


def test_a_failed_read_does_not_cost_the_stop_file_its_other_keys(relay):
    relay.store.put(".env.json", b'{"note": 1}')
    relay.faults += [(429, "")] * s3_client.TRIES
    with pytest.raises(StoreError):
        write_stop_file(relay.store, True)
    write_stop_file(relay.store, True)
    assert read_stop_file(relay.store).stop
    assert b'"note": 1' in relay.store.get(".env.json")
