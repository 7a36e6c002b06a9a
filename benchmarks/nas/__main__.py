"""One-shot search beside random search, inheritance, a recurrent cell and a slimmed encoder.

See docs/nas-benchmarks.md.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.nas import encoders, images, one_shot, text
from benchmarks.nas.runs import Bench

SCENARIOS = {
    "one-shot": one_shot.ranking,
    "inheritance": images.inheritance,
    "text": text.perplexity,
    "ten-labels": encoders.ten_labels,
    "all-labels": encoders.all_labels,
}
NEEDS = {"text": "text", "ten-labels": "intents", "all-labels": "intents"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCENARIOS), metavar="|".join(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--text", type=Path, help="a corpus, without which `text` is left out")
    parser.add_argument("--intents", type=Path, help="Banking77, for `ten-labels` and `all-labels`")
    parser.add_argument("--jobs", type=int, default=2, help="how many cores to use")
    parser.add_argument("--folder", type=Path, help="keeps the runs, so that a second call goes on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder or Path(scratch), options.jobs)
        for name in options.names:
            if name not in NEEDS or getattr(options, NEEDS[name]):
                SCENARIOS[name](bench, options)


main()
