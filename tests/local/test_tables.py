"""A search on a table as people have it."""

import json

import pytest


@pytest.mark.thorough
def test_what_was_done_to_a_table_is_told_in_the_run_the_status_and_the_report(laptop):
    labels = ["low", "high", "low", "high", "high.", ""]
    rows = [
        f"{n % 9 or ''},z{n % 1001},2024-01-{n % 28 + 1},{labels[n % 6]}\n" for n in range(3000)
    ]
    (laptop.folder / "a.csv").write_text("".join(["age,zip,seen,pay\n", *rows]))
    (laptop.folder / "b.csv").write_text("age,zip,seen,pay\n,new,2025-01-01,low\n")
    printed = laptop.run(
        {
            "objectives": [{"metric": "val_loss", "direction": "minimize"}],
            "constraints": [{"metric": "parameters", "max": 20_000}],
            "model": {"layers": [{"dense": {"units": 3}}]},
            "data": {"path": "a.csv", "target": "pay", "test": "b.csv"},
            "training": {"epochs": 1},
            "trial": {"resources": {"cpu": 1}},
        }
    )
    laptop.on_store("report", "demo")
    for text in printed, (laptop.folder / "demo.html").read_text():
        for words in "spelt almost alike", "high.", "left out 500 rows of 3,000", "the median":
            assert words in text
    best = json.loads(laptop.on_store("best", "demo", "-o", "json"))
    assert best["metrics"]["parameters"] == 16 * 1002 + (2 + 16 + 6 + 1) * 3
    assert "test_loss" in best["testMetrics"]
