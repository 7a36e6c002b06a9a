"""A slimmed encoder as a Hugging Face folder with an ONNX file, which both load without nasop."""

import inspect
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from nasop_trial.export.checks import difference, failing_as
from nasop_trial.export.onnx_file import trace
from nasop_trial.export.runtime import open_session
from nasop_trial.model import Encoder, Model, example_inputs, sizes_of

ONNX = "model.onnx"
_CLASS = "SlimEncoderForSequenceClassification"
_INPUTS = "input_ids", "attention_mask"


def export_encoder(model: Model, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`settings` is its config's `model`. Gives how far the ONNX file is from the model."""
    sizes, weights = sizes_of(model.choices), model.network.state_dict()
    plain = Encoder(settings["encoder"], sizes, model.info.outputs).eval()
    plain.load_state_dict(weights)
    named = {f"encoder.{name}": tensor for name, tensor in weights.items()}
    safetensors.torch.save_file(named, folder / "model.safetensors", {"format": "pt"})
    for name, text in _describe(model, settings).items():
        (folder / name).write_text(text, encoding="utf-8")

    with failing_as("the model cannot be exported"):
        axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("tokens")}
        example = dict(zip(_INPUTS, _as_inputs(example_inputs(model, 2)), strict=True))
        trace(plain, example, axes, "logits", folder / ONNX)
        session = open_session(folder / ONNX)

    def run(tokens: Tensor) -> Tensor:
        inputs = (each.numpy() for each in _as_inputs(tokens))
        return torch.from_numpy(session.run(None, dict(zip(_INPUTS, inputs, strict=True)))[0])

    return {"differences": {ONNX: difference(model, ONNX, run, _of_all_lengths)}}


def _as_inputs(tokens: Tensor) -> tuple[Tensor, Tensor]:
    return tokens.clamp(min=0), (tokens >= 0).long()


def _of_all_lengths(model: Model, count: int) -> Tensor:
    tokens = example_inputs(model, count)[:, : max(2, model.info.shape[0] - count)]
    lengths = tokens.shape[1] - torch.arange(count)[:, None] % tokens.shape[1]
    return tokens.masked_fill(torch.arange(tokens.shape[1]) >= lengths, -1)


def _describe(model: Model, settings: dict[str, Any]) -> dict[str, str]:
    """The files of text, by name."""
    tokenizer, classes = model.names["tokenizer"], model.names["classes"]
    whole = "layers", "heads", "units"
    config = {
        "model_type": "slim-encoder",
        "architectures": [_CLASS],
        "auto_map": {
            "AutoConfig": "modeling.SlimEncoderConfig",
            "AutoModelForSequenceClassification": f"modeling.{_CLASS}",
        },
        "base_model": settings["pretrained"],
        "dimensions": {k: v for k, v in settings["encoder"].items() if k not in whole},
        "sizes": sizes_of(model.choices),
        "id2label": dict(enumerate(classes)),
        "label2id": {label: number for number, label in enumerate(classes)},
    }
    tokenizing = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": json.loads(tokenizer)["padding"]["pad_token"],
        "model_max_length": model.info.shape[0],
        "model_input_names": _INPUTS,
    }
    modeling = Path(__file__).with_name("modeling.py").read_text()  # it needs transformers
    return {
        "config.json": json.dumps(config, indent=1) + "\n",
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": json.dumps(tokenizing, indent=1) + "\n",
        "encoder.py": Path(inspect.getfile(Encoder)).read_text(),
        "modeling.py": modeling.replace("from nasop_trial.model ", "from .encoder "),
    }
