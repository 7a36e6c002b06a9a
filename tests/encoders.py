"""Tiny Hugging Face encoders with random weights, and texts that they can learn to label."""

import csv
import random

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

TOPICS = {"pets": ["cat", "dog"], "=food": ["rice", "soup"], "größe": ["tall", "wide"]}
FILLERS = ["the", "a", "my", "is", "very", "not"]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
CONFIGS = {
    "bert": _SIZES | {"intermediate_size": 32},
    "roberta": _SIZES | {"intermediate_size": 32, "pad_token_id": 1, "type_vocab_size": 1},
    "distilbert": {"dim": 16, "n_layers": 3, "n_heads": 2, "hidden_dim": 32},
    "electra": _SIZES | {"intermediate_size": 32},
}


def save_encoder(folder, family="bert", kind=transformers.AutoModelForMaskedLM, **saving):
    first = ["<s>", "<pad>"] if family == "roberta" else ["[PAD]", "<s>"]
    words = [*first, "?", *FILLERS, *(word for words in TOPICS.values() for word in words)]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    start = [("<s>", words.index("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    sizes = {"vocab_size": len(words), "max_position_embeddings": 20, "initializer_range": 0.2}
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(family, **CONFIGS[family] | sizes))
    model.save_pretrained(folder, **saving)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval()


def examples(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        label = rng.choice([*TOPICS])
        words = [*rng.choices(FILLERS, k=rng.randrange(4)), *rng.choices(TOPICS[label], k=2)]
        yield " ".join(rng.sample(words, len(words))), label


def save_texts(folder):
    """Gives `spec.data`."""
    for seed, (name, count) in enumerate({"train": 160, "test": 60}.items()):
        with (folder / f"{name}.csv").open("w", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "topic"), *examples(count, seed)])
    (folder / "more.txt").write_text("".join(f"{text}\n" for text, _ in examples(100, 2)))
    files = {"path": "train.csv", "test": "test.csv", "unlabelled": "more.txt"}
    columns = {"text": "text", "target": "topic", "validation": 40, "sequenceLength": 8}
    return {field: str(folder / name) for field, name in files.items()} | columns


def slimming(model, data, **fields):
    return {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "model": {"pretrained": str(model)},
        "data": data,
        "training": {"epochs": 3, "batchSize": 16, "optimizer": {"name": "AdamW", "lr": 0.005}},
        "search": {"algorithm": "elastic", "settings": {"elasticEpochs": 2}},
        "budget": {"trials": 4},
        **fields,
    }
