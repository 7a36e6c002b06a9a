"""Where things are kept. All but `run_folder` are relative to the run's folder."""

from nasop.store.base import HIDDEN, StoreError, check_key

STOP_FILE = ".env.json"  # also at the store's root
JOURNAL = "journal"
SNAPSHOTS = "snapshots"
UNDELIVERED = "undelivered"
REQUESTS = "requests"
MANIFEST = "manifest.json"
VERSIONS = "versions.json"
PRETRAINED = "pretrained"  # a checkpoint
TOKENIZER = "tokenizer.json"
LATENCY_TABLE = "latency.json"
SEARCH_LOG = "search.log"
LOCAL_WORKERS = f"{HIDDEN}workers"  # under `nasop run`; no key


def run_folder(namespace: str, name: str, run: str) -> str:
    for part in (namespace, name, run):
        if "/" in check_key(part):
            raise StoreError(f"{part!r} cannot name a folder, as it holds a slash")
    return f"{namespace}/{name}/{run}"


def code_key(digest: str) -> str:
    """The folder of `trial.code`."""
    return f"code/{digest}.zip"


def dataset_key(name: str, file: str) -> str:
    """A known dataset's file, as it was downloaded."""
    return f"datasets/{name}/{file}"


def request_key(number: int) -> str:
    return f"{REQUESTS}/{number:06d}.json"


def trial_folder(trial: int) -> str:
    return f"trials/{trial}"


def records_folder(tag: str) -> str:
    """By tag, since TensorBoard calls a run after its folder."""
    return f"records/{tag}"


def undelivered_key(trial: int, attempt: int) -> str:
    """A worker's last report, if the engine was away. One listing finds all of a run's."""
    return f"{UNDELIVERED}/{trial}-{attempt}.json"


def log_key(trial: int, attempt: int) -> str:
    return f"{trial_folder(trial)}/attempt-{attempt}.log"


def meeting_key(trial: int, attempt: int) -> str:
    """Where the first rank of a data-parallel trial leaves its address for the others."""
    return f"{trial_folder(trial)}/meeting-{attempt}"


def answer_key(trial: int) -> str:
    """The scheduler's latest answer to a script with the SDK, which its sidecar passes on."""
    return f"{trial_folder(trial)}/answer.json"


def checkpoints_folder(trial: int) -> str:
    return f"{trial_folder(trial)}/checkpoints"


def checkpoint_folder(trial: int, writer: int, sequence: int) -> str:
    """`writer` is the trainer's attempt, or the worker of a program, which knows of no attempts."""
    return f"{checkpoints_folder(trial)}/{writer:03d}-{sequence:06d}"


def saves_folder(trial: int) -> str:
    """Where a program's checkpoints are in the format "saves 1"."""
    return f"{trial_folder(trial)}/saves"


def full_name(trial: int, checkpoint: str) -> str:
    """A journal of format 1 calls one of those by a bare name."""
    return checkpoint if "/" in checkpoint else f"{saves_folder(trial)}/states/{checkpoint}.json"


def program_folder(trial: int) -> str:
    """A program's `${trial.checkpointDir}`, under `nasop run`."""
    return f"{trial_folder(trial)}/program"


def sidecar_folder(trial: int | str) -> str:
    """Where the sidecar of that program keeps its notes and copies. It is no key."""
    return f"trials/{trial}/{HIDDEN}helper"
