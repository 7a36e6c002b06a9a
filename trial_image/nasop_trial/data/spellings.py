"""Labels and categories whose spelling suggests a slip."""

import unicodedata
from collections.abc import Iterable

from nasop_trial.data.table.standalone.errors import listed, quoted

_STRAY = ".,;:\u3002'\" "
_NO_LABEL = ("?", "na", "n/a", "nan", "null")


def alike_spellings(texts: Iterable[str]) -> list[str]:
    """Each pair that differs only in case, in full-width letters or in stray marks at its ends."""
    first: dict[str, str] = {}
    pairs = []
    for text in texts:
        key = unicodedata.normalize("NFKC", text).rstrip(_STRAY).lstrip("'\" ")
        # Single letters, as of handwriting, differ in case on purpose.
        usual = first.setdefault(key.casefold() if len(key) > 1 else key, text)
        if key and usual != text:
            pairs.append(f"{quoted(usual)} and {quoted(text)}")
    return pairs


def label_warnings(classes: list[str], origin: str) -> list[str]:
    found = []
    if pairs := alike_spellings(classes):
        found.append(
            f"these labels are separate classes, though spelt almost alike: {listed(pairs)}"
        )
    if marks := [quoted(label) for label in classes if label.lower() in _NO_LABEL]:
        found.append(
            f"{listed(marks)} is a class of its own; an empty cell would leave its row out"
        )
    return [f"{origin}: {text}." for text in found]
