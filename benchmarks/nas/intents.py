"""Banking77 as the files of a search, with all its labels or ten an intent."""

import csv
import random
from collections import Counter

from nasop_trial.shuffle import permutation

HELD_OUT = 1000


def data(source, folder, seed, labels=None):
    """Gives `spec.data`. The rows that neither train nor validate lose their labels."""
    with (source / "train.csv").open(encoding="utf-8") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    random.Random(seed).shuffle(rows)
    seen, train, rest = Counter(), [], []
    for row in rows:
        seen[row[1]] += 1
        (train if labels and seen[row[1]] <= labels else rest).append(row)
    random.Random(seed).shuffle(rest)
    validation, rest = rest[:HELD_OUT], rest[HELD_OUT:]
    both = validation + (train or rest)
    # So that nasop's own split holds out just these.
    placed = sorted(zip(permutation(len(both), "split", 0), both, strict=True))
    files = {"path": [("text", "category"), *(row for _, row in placed)]}
    if labels:
        files["unlabelled"] = [("text",), *((text,) for text, _ in rest)]
    paths = {field: folder / f"intents-{labels}-{seed}-{field}.csv" for field in files}
    for field, path in paths.items():
        with path.open("w", encoding="utf-8") as file:
            csv.writer(file).writerows(files[field])
    return {field: str(path) for field, path in paths.items()} | {
        "test": str(source.absolute() / "test.csv"),
        "text": "text",
        "target": "category",
        "validation": HELD_OUT,
        "sequenceLength": 32,
    }
