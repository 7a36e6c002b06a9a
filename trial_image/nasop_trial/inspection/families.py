"""The kinds of Hugging Face encoder that nasop takes, each as the names of its parts there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from nasop_trial.errors import Invalid
from nasop_trial.model import ACTIVATIONS


@dataclass(frozen=True)
class Family:
    keys: dict[str, str]  # in config.json, by our names
    layer: str
    parts: dict[str, str]  # of a layer, by our names
    pad_token: str = "[PAD]"
    counts_from_padding: bool = False  # its positions begin after the padding token's number


_BERT = Family(
    {
        "hidden": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "units": "intermediate_size",
        "activation": "hidden_act",
        "dropout": "hidden_dropout_prob",
    },
    "encoder.layer",
    {
        "attention.query": "attention.self.query",
        "attention.key": "attention.self.key",
        "attention.value": "attention.self.value",
        "attention.output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "feed_forward.input": "intermediate.dense",
        "feed_forward.output": "output.dense",
        "feed_forward_norm": "output.LayerNorm",
    },
)
_DISTILBERT = Family(
    {
        "hidden": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "units": "hidden_dim",
        "activation": "activation",
        "dropout": "dropout",
    },
    "transformer.layer",
    {
        "attention.query": "attention.q_lin",
        "attention.key": "attention.k_lin",
        "attention.value": "attention.v_lin",
        "attention.output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "feed_forward.input": "ffn.lin1",
        "feed_forward.output": "ffn.lin2",
        "feed_forward_norm": "output_layer_norm",
    },
)
FAMILIES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": replace(_BERT, pad_token="<pad>", counts_from_padding=True),
}


def family_of(config: Mapping[str, Any]) -> Family:
    """Raises Invalid."""
    if (kind := config.get("model_type")) not in FAMILIES:
        raise Invalid(f"it is of the type {kind}, and nasop takes {', '.join(FAMILIES)}")
    family = FAMILIES[kind]
    usual: dict[str, list[Any]] = {
        "position_embedding_type": ["absolute"],
        "is_decoder": [False],
        "pruned_heads": [{}],
    }
    for key, known in (usual | {family.keys["activation"]: [*ACTIVATIONS]}).items():
        if config.get(key, known[0]) not in known:
            raise Invalid(f"its {key} is {config[key]}, which nasop does not support")
    return family


def convert(
    config: Mapping[str, Any], stored: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Our encoder's settings, and its weights but for the head. Raises Invalid or KeyError."""
    family, prefix = family_of(config), f"{config['model_type']}."
    theirs = {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in stored.items()
    }
    first = config.get("pad_token_id", 1) + 1 if family.counts_from_padding else 0
    positions = theirs["embeddings.position_embeddings.weight"][first:].float()
    # A single text is all of the first type.
    types = theirs.get("embeddings.token_type_embeddings.weight", positions * 0)
    weights = {
        "tokens.weight": theirs["embeddings.word_embeddings.weight"],
        "positions.weight": positions + types[0],
    }
    settings = {name: config[key] for name, key in family.keys.items()}
    parts = {"norm": "embeddings.LayerNorm"} | {
        f"layers.{index}.{ours}": f"{family.layer}.{index}.{name}"
        for index in range(settings["layers"])
        for ours, name in family.parts.items()
    }
    for ours, name in parts.items():
        weights |= {f"{ours}.{kind}": theirs[f"{name}.{kind}"] for kind in ("weight", "bias")}
    return settings | {
        "headSize": settings["hidden"] // settings["heads"],
        "vocabulary": len(weights["tokens.weight"]),
        "positions": len(positions),
        "epsilon": config.get("layer_norm_eps", 1e-12),
    }, weights
