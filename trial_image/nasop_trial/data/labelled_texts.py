"""A table of texts and labels, as the tokens of a pretrained model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.table.kinds import check_categories, check_numbers, holds_numbers
from nasop_trial.data.table.numbers import read_numbers
from nasop_trial.data.table.sheet import read_sheet, tidy
from nasop_trial.data.table.text import read_text
from nasop_trial.errors import Invalid

PADDING = -1
_TEXTS_AT_ONCE = 10_000


def read_texts(
    file: Place, test: Place | None, more: Place | None, data: Data, tokenizer: str, tick: Tick
) -> Source:
    """`tokenizer` is its JSON, and cuts or pads all texts to one length."""
    from tokenizers import Tokenizer

    tokenize, name = Tokenizer.from_str(tokenizer), str(data.text)

    def tokens(texts: Sequence[str]) -> NDArray[np.int64]:
        rows = np.full((len(texts), (tokenize.truncation or {})["max_length"]), PADDING)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            encoded = tokenize.encode_batch(list(texts[start : start + _TEXTS_AT_ONCE]))
            for row, each in zip(rows[start:], encoded, strict=False):
                length = sum(each.attention_mask)
                row[:length] = each.ids[:length]
            tick()
        return rows

    def labelled(place: Place) -> Part:
        sheet = read_sheet(place, data.targets[0], tick, holds_texts=True)
        texts, labels = sheet.find(name, "spec.data.text"), sheet.find(data.targets[0], "")
        for column in (column for column in (texts, labels) if "" in sheet.columns[column]):
            raise sheet.fault(column, "", "is empty; fill it in or delete the row")
        if holds_numbers(sheet, labels):
            check_numbers(sheet, labels, is_target=True)
            targets = read_numbers(sheet, [labels], None, None)[0][labels]
        else:
            check_categories(sheet, labels, is_target=True, are_labels=True)
            targets = np.array(sheet.columns[labels])
        locate = partial(sheet.locate, labels)
        return Part(tokens(sheet.columns[texts]), targets, sheet.origin, locate)

    return Source(
        labelled(file),
        partial(labelled, test) if test else None,
        names={"tokenizer": tokenizer, "targets": data.targets},
        unlabelled=tokens(_unlabelled(more, name, tick)) if more else None,
        vocabulary=tokenize.get_vocab_size(),
    )


def _unlabelled(file: Place, column: str, tick: Tick) -> list[str]:
    if file.name.lower().removesuffix(".gz").endswith(".txt"):
        texts = [tidy(line) for line in read_text(file).splitlines()]
    else:
        sheet = read_sheet(file, column, tick, holds_texts=True, least_columns=1)
        texts = [*sheet.columns[sheet.find(column, "spec.data.unlabelled")]]
    if not any(texts):
        raise Invalid(f"spec.data.unlabelled: {file} has no texts")
    return list(filter(None, texts))
