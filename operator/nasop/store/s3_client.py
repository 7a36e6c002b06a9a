"""The boto3 client that a bucket's stores share, and its errors in plain words."""

import functools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nasop.store.base import StoreError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Callers have their own ways to wait out an outage, so they must hear of it soon.
CONNECT_SECONDS = 3
READ_SECONDS = 5
TRIES = 2
CONNECTIONS = 32
SMALL_BODY = 64 << 10

_ENDPOINT = re.compile(r"https?://[^\s/@?#]+(/[^\s@?#]*)?")

_KMS_ACTION = re.compile(r"\bkms:[A-Z][A-Za-z]{1,40}")
_WRONG_KEY = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}
_WRONG_REGION = {"AuthorizationHeaderMalformed", "PermanentRedirect"}
_THROTTLED = {"SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded"}
_FULL = {"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"}


@dataclass(frozen=True)
class Credentials:
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    session_token: str | None = field(default=None, repr=False)


@functools.cache
def _shared_loader() -> Any:
    """botocore's descriptions of S3 take 12 MB, and the operator has a client for each run."""
    from botocore.loaders import create_loader

    return create_loader()


class Connection:
    """One bucket at one server. The client is made on first use."""

    def __init__(
        self, bucket: str, endpoint: str | None, region: str | None, credentials: Credentials | None
    ) -> None:
        if endpoint and not _ENDPOINT.fullmatch(endpoint):
            raise StoreError("an S3 endpoint is written http://host:port or https://host")
        self.bucket = bucket
        self._endpoint = endpoint or None
        self._region = region
        self._credentials = credentials
        self.lacks_condition = False  # the server has said that it has no If-None-Match
        self._client: S3Client | None = None
        self._keys: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def client(self, verb: str, url: str) -> Iterator["S3Client"]:
        """The client, in a block whose failures become StoreError."""
        server = self._endpoint
        try:
            with self._lock:
                client = self._client = self._client or self._connect()
            server = client.meta.endpoint_url
            _check_credentials(self._keys)  # renews them now, so a failure is not taken for S3's
            yield client
        except StoreError:
            raise
        except Exception as error:
            cause = self._explain(error, re.sub(r"//.*@", "//", server or "the S3 server"))
            # boto3's own messages can quote a request's headers, so they are not chained.
            raise StoreError(f"cannot {verb} {url}: {cause}") from None

    def _connect(self) -> "S3Client":
        import boto3
        import botocore.session
        from botocore.config import Config

        keys: dict[str, Any] = {}
        settings: dict[str, Any] = {}
        if given := self._credentials:
            keys = {
                "aws_access_key_id": given.access_key,
                "aws_secret_access_key": given.secret_key,
                "aws_session_token": given.session_token or None,
            }
            # These keys may be a tenant's: this process's profile and endpoint do not apply.
            settings = {
                "profile": (None, None, None, None),
                "config_file": (None, None, os.devnull, None),
                "credentials_file": (None, None, os.devnull, None),
                "ignore_configured_endpoint_urls": (None, None, True, None),
            }
        core = botocore.session.Session(settings)
        session = boto3.Session(botocore_session=core, **keys)
        core.register_component("data_loader", _shared_loader())
        core.set_default_client_config(  # which also holds for STS
            Config(
                connect_timeout=CONNECT_SECONDS,
                read_timeout=READ_SECONDS,
                retries={"mode": "standard", "total_max_attempts": TRIES},
            )
        )
        self._keys = session.get_credentials()
        _check_credentials(self._keys)
        region = self._region or os.environ.get("AWS_REGION") or session.region_name
        config = Config(
            parameter_validation=False,
            max_pool_connections=CONNECTIONS,
            # Many servers other than AWS reject the checksums that boto3 would add.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"addressing_style": "path" if self._endpoint else "auto"},
        )
        client = session.client(
            "s3", endpoint_url=self._endpoint, region_name=region or "us-east-1", config=config
        )
        client.meta.events.register("before-call.s3.PutObject", _add_digest)
        client.meta.events.register("before-send.s3.PutObject", _send_at_once)
        if self._endpoint:
            client.meta.events.register_first("needs-retry.s3", _refuse_redirect)
        return client

    def _explain(self, error: Exception, server: str) -> str:
        from botocore import exceptions as boto
        from urllib3.exceptions import HTTPError

        match error:
            case _UnusableError():
                return str(error)
            case boto.ClientError():
                return self._explain_answer(error, server)
            case boto.PartialCredentialsError():
                return "no credentials: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together"
            case boto.CredentialRetrievalError() | boto.TokenRetrievalError():
                return "no credentials: their provider failed, or the login has expired"
            case boto.ProfileNotFound() | boto.ConfigParseError() | boto.InvalidRegionError():
                return str(error)
            case boto.SSLError():
                return f"{server} is unreachable: TLS failed; check the scheme and AWS_CA_BUNDLE"
            case boto.ConnectTimeoutError() | boto.ReadTimeoutError():
                return f"{server} is unreachable: it did not answer in time"
            case boto.ConnectionError():
                return f"{server} is unreachable: no connection could be made"
            case boto.HTTPClientError() | boto.IncompleteReadError() | HTTPError():
                return f"{server} is unreachable: the connection broke"
        return f"the request to {server} failed with {type(error).__name__}"

    def _explain_answer(self, error: Exception, server: str) -> str:
        status, code = answer_of(error)
        detail = _detail_of(error)
        if (operation := getattr(error, "operation_name", "")).startswith("AssumeRole"):
            return f"no credentials: STS refused {operation} ({detail})"
        # S3 passes on a refusal by KMS under its own AccessDenied, and names the action.
        action = _KMS_ACTION.search(str(error))
        if action or code.startswith("KMS."):
            return (
                f"KMS refused {action[0] if action else 'to work'} with the bucket's key ({detail})"
            )
        if code == "NoSuchBucket":
            return f'no such bucket "{self.bucket}" at {server}'
        if code in _WRONG_KEY:
            return f"wrong key: {server} does not accept these credentials ({detail})"
        if code in _WRONG_REGION:
            return f"wrong region for this bucket ({detail})"
        if code == "RequestTimeTooSkewed":
            return f"this machine's clock and that of {server} differ too much ({detail})"
        if code in _FULL or status == 507:
            return f"the disk is full at {server} ({detail})"
        if code in _THROTTLED or status == 429:
            return f"throttled by {server} ({detail})"
        if status in (401, 403):
            return f"access denied by {server} ({detail})"
        if status >= 500:
            return f"{server} is failing ({detail})"
        return f"unexpected answer from {server} ({detail}); is it an S3 server?"


def answer_of(error: Exception) -> tuple[int, str]:
    """The HTTP status and the S3 error code in a ClientError."""
    response = getattr(error, "response", None) or {}
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status, str(response.get("Error", {}).get("Code") or "")[:64]


def _detail_of(error: Exception) -> str:
    status, code = answer_of(error)
    return f"HTTP {status} {code}" if code.replace(".", "").isalpha() else f"HTTP {status}"


class _UnusableError(Exception):
    """A cause that we found ourselves, and that is safe to show."""


def _check_credentials(credentials: Any) -> None:
    # Raising leaves no client behind, so the next call looks for credentials afresh.
    keys = credentials and _fetch_keys(credentials)
    if not keys or not keys.access_key or not keys.secret_key:
        raise _UnusableError("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    if any(key != key.strip() for key in (keys.access_key, keys.secret_key, keys.token or "")):
        raise _UnusableError("wrong key: it starts or ends with a space or a line break")


def _fetch_keys(credentials: Any) -> Any:
    from botocore import exceptions as boto

    is_role = credentials.method.startswith("assume-role")
    service = "STS" if is_role else f'their provider "{credentials.method}"'
    try:
        return credentials.get_frozen_credentials()
    except boto.ClientError as error:
        cause = f"{service} refused {error.operation_name} ({_detail_of(error)})"
    except (boto.ConnectionError, boto.HTTPClientError):
        cause = f"{service} is unreachable"
    except OSError as error:
        cause = f"cannot read {error.filename}, the token for {service}: {error.strerror}"
    raise _UnusableError(f"no credentials: {cause}")


def _add_digest(params: dict[str, Any], **_: Any) -> None:
    """Without one, SeaweedFS stores an empty value when the sender dies in mid-request."""
    from botocore.utils import calculate_md5

    params["headers"]["Content-MD5"] = calculate_md5(params["body"])


def _send_at_once(request: Any, **_: Any) -> None:
    """`Expect: 100-continue` doubles the round trips of a small body."""
    if int(request.headers.get("Content-Length", SMALL_BODY)) < SMALL_BODY:
        request.headers.pop("Expect", None)


def _refuse_redirect(response: Any, **_: Any) -> None:
    if response and 300 <= response[0].status_code < 400:
        raise _UnusableError(
            "the server answered with a redirect, which is never followed; "
            "check the endpoint and the region"
        )
