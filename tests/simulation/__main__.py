"""Runs schedules of accidents, of each kind in turn, and goes on after one has failed."""

import argparse
import gc
import logging
import sys
import time
import traceback

from tests.simulation.chaos import CHECKS

PROGRESS_EVERY = 500


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds, with one schedule each")
    parser.add_argument("--kind", choices=CHECKS, help="only this kind")
    arguments = parser.parse_args()
    kinds, failed = [arguments.kind] if arguments.kind else list(CHECKS), 0
    logging.getLogger("nasop").setLevel(logging.ERROR)
    gc.freeze()  # or each full collection goes through all that was imported
    gc.set_threshold(50_000)
    for done, seed in enumerate(range(arguments.first, arguments.first + arguments.count), 1):
        kind = kinds[seed % len(kinds)]
        try:
            CHECKS[kind](seed)
        except Exception:
            failed += 1
            print(f"FAILED: {kind} {seed}\n{traceback.format_exc(-2)}", flush=True)
        if done % PROGRESS_EVERY == 0 or done == arguments.count:
            print(
                f"{done} schedules, {failed} failed, {time.process_time():.0f} s of CPU", flush=True
            )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
