"""Texts as the tokens of a pretrained model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PADDING = -1
_TEXTS_AT_ONCE = 10_000


def load_tokenizer(description: str) -> Any:
    """From its JSON. It cuts all texts to one length."""
    from tokenizers import Tokenizer

    return Tokenizer.from_str(description)


def tokenize(
    tokenizer: Any, texts: list[str], tick: Callable[[], None] = lambda: None
) -> NDArray[np.int64]:
    rows = np.full((len(texts), tokenizer.truncation["max_length"]), PADDING)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        encoded = tokenizer.encode_batch(texts[start : start + _TEXTS_AT_ONCE])
        for row, each in zip(rows[start:], encoded, strict=False):
            length = sum(each.attention_mask)
            row[:length] = each.ids[:length]
        tick()
    return rows
