"""Which store an experiment uses, and whose credentials may go there."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from nasop.api.errors import SpecError
from nasop.api.spec import Storage
from nasop.api.status import Status, TrialCounts
from nasop.backends.kubernetes.api import Api
from nasop.controller.secrets import NoSecret, read_secret
from nasop.controller.settings import Location, StorageSettings
from nasop.engine.state import read_state
from nasop.store import Credentials, Store, StoreError, open_store
from nasop.store.journal import Journal, JournalError


@dataclass(frozen=True)
class Access:
    """A way into a store, or the problem that stands in its place."""

    location: Location
    credentials: Credentials | None = None
    problem: str | None = None

    def open(self) -> Store:
        place = self.location
        if self.problem or not place.url:
            return UnavailableStore(place.url or "", self.problem or "there is no store")
        return open_store(
            place.url, endpoint=place.endpoint, region=place.region, credentials=self.credentials
        )


def locate(settings: StorageSettings, namespace: str, asked: Storage) -> Location:
    """Raises SpecError if the administrator has not allowed what is asked."""
    default = settings.per_namespace.get(namespace) or Location(
        **settings.model_dump(by_alias=True, include=set(Location.model_fields))
        if settings.namespace in (None, namespace)
        else {}
    )
    url = asked.url or default.url
    if url is None:
        raise SpecError("spec.storage.url", f"is required: namespace {namespace} has no default")
    if not url.startswith("s3://"):
        raise SpecError("spec.storage.url", "must be s3://bucket/prefix on a cluster")
    endpoint = asked.endpoint or default.endpoint
    if _plain(endpoint) != _plain(default.endpoint):
        if _plain(endpoint) not in map(_plain, settings.allowed_endpoints):
            cause = "is not among the endpoints that the administrator allows"
            raise SpecError("spec.storage.endpoint", f"{cause} (storage.allowedEndpoints)")
        if not asked.secret_name:
            cause = "is required with an endpoint: the default credentials are sent to no other"
            raise SpecError("spec.storage.secretName", cause)
    secret_name = asked.secret_name or default.secret_name
    if not secret_name and _plain(url) != _plain(default.url):
        cause = "is required with a url: the operator's own identity serves only the default store"
        raise SpecError("spec.storage.secretName", cause)
    return Location(url=url, endpoint=endpoint, region=default.region, secretName=secret_name)


async def gain_access(api: Api, namespace: str, location: Location) -> Access:
    """Reads the Secret, from the experiment's own namespace. Raises ApiError if none can say."""
    if not location.secret_name:
        return Access(location)
    name = f"The Secret {namespace}/{location.secret_name}"
    try:
        values = await read_secret(api, namespace, location.secret_name)
    except NoSecret as error:
        return Access(location, problem=f"{name} {error}.")
    for key in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        if not (value := values.get(key)):
            return Access(location, problem=f"{name} has no {key}.")
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            return Access(location, problem=f"{name} has a line break or a space around {key}.")
    # An endpoint there would get round the administrator's list, and silence would mean AWS.
    if values.get("AWS_ENDPOINT_URL") and not location.endpoint:
        problem = f"{name} holds an endpoint, which is not read from there: set storage.endpoint."
        return Access(location, problem=problem)
    region = values.get("AWS_REGION") or values.get("AWS_DEFAULT_REGION") or location.region
    credentials = Credentials(
        values["AWS_ACCESS_KEY_ID"],
        values["AWS_SECRET_ACCESS_KEY"],
        values.get("AWS_SESSION_TOKEN"),
    )
    return Access(location.model_copy(update={"region": region}), credentials)


async def guard_against_move(access: Access, folder: str, last: Status) -> Access:
    """A run that had trials must not start afresh, or from half a copy, when the store changes."""
    last_root = (last.storage or "").removesuffix(f"/{folder}")
    is_same_run = last.trials.total and last.storage not in (None, last_root)
    if not (is_same_run and access.location.url) or access.open().url == last_root:
        return access
    new = access.open().child(folder)
    try:
        if await asyncio.to_thread(_holds_all, new, last.trials):
            return access
        problem = (
            f"This run is in {last.storage}, but the store is now {access.location.url}. "
            f"Copy it to {new.url}, or set a new spec.run to start afresh."
        )
    except StoreError as error:
        problem = str(error)
    return Access(Location(url=last_root), problem=problem)


def _holds_all(store: Store, trials: TrialCounts) -> bool:
    try:
        state = read_state(Journal(store))
    except JournalError:
        return False
    finished = trials.succeeded + trials.pruned + trials.failed
    return bool(state and len(state.trials) >= trials.total and len(state.finished) >= finished)


def _plain(url: str | None) -> str:
    return (url or "").rstrip("/")


class UnavailableStore(Store):
    """Lets a run without access behave as one whose store is down: it says why, and can stop."""

    def __init__(self, url: str, problem: str) -> None:
        self.url = _plain(url)
        self._problem = problem

    def child(self, folder: str) -> Store:
        return UnavailableStore(f"{self.url}/{folder}", self._problem)

    def _refuse(self, *arguments: str | bytes | int | Path | Iterable[str] | None) -> NoReturn:
        raise StoreError(self._problem)

    get = put = create = copy = upload = download = keys = sizes = folders = delete = _refuse  # type: ignore[assignment]
