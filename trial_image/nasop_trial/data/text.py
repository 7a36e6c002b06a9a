"""A text file as rows of tokens, each with the tokens that follow as its targets."""

from collections import Counter
from functools import partial

import numpy as np

from nasop.api.data import Data
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part, Source
from nasop_trial.data.table.opening import read_text
from nasop_trial.errors import Invalid

SEQUENCE_LENGTH = 35
VOCABULARY = 10_000
UNKNOWN, LINE_END = "<unk>", "<eos>"


def read_corpus(file: Place, test: Place | None, data: Data) -> Source:
    tokens = _tokens(file, data)
    counts = Counter(tokens)
    counts.pop(UNKNOWN, None)  # Penn Treebank has it already
    common = sorted(counts, key=lambda token: (-counts[token], token))
    vocabulary = [UNKNOWN, *common[: (data.vocabulary or VOCABULARY) - 1]]
    rows = partial(_rows, vocabulary, data.sequence_length or SEQUENCE_LENGTH)
    return Source(
        train=rows(tokens, file),
        test=(lambda: rows(_tokens(test, data), test)) if test else None,
        classes=len(vocabulary),
        names={"tokens": vocabulary},
    )


def _tokens(file: Place, data: Data) -> list[str]:
    if not file.is_file:
        raise Invalid(f"{file} is a folder, and data.tokens needs a text file")
    text = read_text(file).replace("\r\n", "\n").replace("\r", "\n")
    if data.tokens == "characters":
        return list(text)
    lines = text.removesuffix("\n").split("\n")
    return [word for line in lines for word in (*line.split(), LINE_END)]


def _rows(vocabulary: list[str], length: int, tokens: list[str], file: Place) -> Part:
    """What is left after the last whole row is dropped."""
    numbers = {token: number for number, token in enumerate(vocabulary)}
    stream = np.fromiter((numbers.get(token, 0) for token in tokens), np.int64, len(tokens))
    if (end := (len(stream) - 1) // length * length) <= 0:
        raise Invalid(f"{file} has {len(stream)} tokens, too few for a sample of {length}")
    return Part(
        stream[:end].reshape(-1, length), stream[1 : end + 1].reshape(-1, length), str(file)
    )
