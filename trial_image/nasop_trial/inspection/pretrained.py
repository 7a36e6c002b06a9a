"""Fetches a pretrained encoder into the run's store. It reads only JSON and safetensors."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub
import safetensors.torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.network.genotypes import SUPERNET
from nasop.protocol import SCRATCH_VARIABLE, Assignment
from nasop.store import Store, layout
from nasop.store.checkpoints import CheckpointWriter
from nasop_trial.data import Access, cached_dataset, local_path
from nasop_trial.errors import Invalid
from nasop_trial.inspection.families import convert, family_of
from nasop_trial.model import Checkpoint, build_model

SEQUENCE_LENGTH = 128
_FIELD = "spec.model.pretrained"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

Files = Callable[[str], Path | None]  # a model's, on this machine, by name


def fetch_pretrained(
    spec: Spec, assignment: Assignment, store: Store
) -> tuple[DatasetInfo, dict[str, Any]]:
    """Gives what its tokenizer makes of the data, and the encoder's settings. Raises Invalid."""
    assert spec.model
    assert spec.data
    name, length = spec.model["pretrained"], spec.data.sequence_length
    with TemporaryDirectory(prefix="nasop-", dir=os.environ.get(SCRATCH_VARIABLE)) as scratch:
        files = _open(name, assignment, Path(scratch))
        try:
            config = json.loads(_needed(files, "config.json").read_bytes())
            family = family_of(config)  # before a large download
            settings, weights = convert(config, _weights(files))
            if (length or 0) > (most := settings["positions"]):
                raise Invalid(f"it takes {most} tokens, and data.sequenceLength is {length}")
            tokenizer = _tokenizer(files, family.pad_token, length or min(most, SEQUENCE_LENGTH))
        except KeyError as error:
            raise Invalid(f"{_FIELD}: {name} lacks {error}") from None
        except (Invalid, ValueError, safetensors.SafetensorError) as error:
            raise Invalid(f"{_FIELD}: {name} cannot be used: {error}") from None
        store.put(layout.TOKENIZER, tokenizer.encode())
        info = cached_dataset(assignment, store).info
        (folder := Path(scratch, "checkpoint")).mkdir()
        _checkpoint({"pretrained": name, "encoder": settings}, info, weights).write(folder)
        CheckpointWriter(store).save_folder(layout.PRETRAINED, folder)
    return info, settings


def _open(name: str, assignment: Assignment, scratch: Path) -> Files:
    if _HUB_NAME.fullmatch(name) and not Path(name).exists():
        return lambda file: _download(name, file, scratch)
    address = assignment.store
    files = Access(lambda: None, address.endpoint, address.region).open(name, _FIELD).children
    return lambda file: (
        local_path(files[file], lambda: scratch, lambda: None) if file in files else None
    )


def _download(name: str, file: str, scratch: Path) -> Path | None:
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, cache_dir=scratch))
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # it raises those of its HTTP client too
        cause = " ".join(str(error).split())[:200]
        raise Invalid(f"it is no folder here, and the Hugging Face Hub says: {cause}") from None


def _needed(files: Files, name: str) -> Path:
    if not (path := files(name)):
        raise Invalid(f"it has no {name}; save it and its tokenizer again with save_pretrained")
    return path


def _weights(files: Files) -> dict[str, Tensor]:
    paths = [*filter(None, [files(_WEIGHTS)])]
    if not paths:
        index = files(_INDEX)
        shards = json.loads(index.read_bytes())["weight_map"].values() if index else [_WEIGHTS]
        paths = [_needed(files, shard) for shard in sorted(set(shards))]
    return {k: v for path in paths for k, v in safetensors.torch.load_file(path).items()}


def _tokenizer(files: Files, pad_token: str, length: int) -> str:
    tokenizer = Tokenizer.from_buffer(_needed(files, "tokenizer.json").read_bytes())
    if length <= tokenizer.num_special_tokens_to_add(False):
        raise Invalid(f"a data.sequenceLength of {length} leaves no room beside its own tokens")
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad_token) or 0, pad_token=pad_token)
    return str(tokenizer.to_str())


def _checkpoint(
    settings: dict[str, Any], info: DatasetInfo, weights: Mapping[str, Tensor]
) -> Checkpoint:
    """That of a supernet which has not trained, so that trials start from it as from any other."""
    model = build_model(settings := settings | {SUPERNET: {}}, info, None)
    for parameter in model.network.get_submodule("head").parameters():
        nn.init.zeros_(parameter)
    model.network.load_state_dict(model.network.state_dict() | dict(weights))
    config = {"model": settings}
    return Checkpoint(config=config, info=info, names={}, weights=model.state_dict(), state={})
