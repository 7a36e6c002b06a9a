"""What ASHA saves by pausing and by stopping, against 100 random trials trained in full."""

import numpy as np
from scipy import stats

from benchmarks.search.common import Options, print_header, print_row
from benchmarks.search.ours import play
from benchmarks.search.tables import FULL_TRIALS, STEP_SECONDS, Table, load
from nasop.backends.replay import Step


def pausing(options: Options) -> None:
    columns = "Table", "Start-up of a Job, in steps", "Stopping", "Pausing"
    print_header("Times less GPU time, with random search", *columns)
    for table in "taskset_gru", "nmt_sw_en":
        for steps in 0, 1, 5:
            startup = steps * STEP_SECONDS
            savings = (_saving(options, table, p, startup) for p in (False, True))
            print_row(table, steps, *savings)


def _saving(options: Options, name: str, pause: bool, startup: float) -> float | str:
    table = load(options.tables / name)
    lengths = [len(table.curve(row)) for row in range(len(table.losses))]
    full_seconds = FULL_TRIALS * (np.mean(lengths) * STEP_SECONDS + startup)
    least = 1.5 if startup else 3  # to look for a smaller saving would take too long
    times = np.arange(0, full_seconds / least, STEP_SECONDS)
    settings = {"pause": pause, "startup": startup}
    runs = options.each_seed(_best_by, folder=options.tables / name, times=times, **settings)
    matched = times[np.mean(runs, axis=0) <= _expected_best(table)]
    return float(full_seconds / matched[0]) if len(matched) else f"below {least}"


def _expected_best(table: Table) -> float:
    """Of FULL_TRIALS different rows. It is exact, where a mean over seeds would be noisy."""
    rows = len(table.losses)
    none_among_first = stats.hypergeom.pmf(0, rows, np.arange(rows + 1), FULL_TRIALS)
    return float(np.sort(table.losses) @ -np.diff(none_among_first))


def _best_by(folder, seed, times, pause, startup) -> np.ndarray:
    """The lowest loss that any step has reported by each of the times, on one GPU."""
    table = load(folder)
    spec = table.spec() | {
        "search": {"algorithm": "random", "seed": seed},
        "scheduler": {"algorithm": "asha", "minSteps": 1, "reductionFactor": 3, "pause": pause},
        "budget": {"trials": len(table.losses), "parallel": 1, "duration": f"{times[-1]:.0f}s"},
    }
    spec["objectives"][0]["target"] = table.best_value
    spec["parameters"] = {"row": {"int": [0, len(table.losses) - 1]}}  # every row is as likely

    def script(parameters):
        row = parameters["row"]
        return [Step(STEP_SECONDS, {table.objective: value}) for value in table.curve(row)]

    played = play(spec, script, startup).played
    bests = np.minimum.accumulate([table.sign * s.metrics[table.objective] for _, _, s in played])
    done = np.searchsorted([at for at, _, _ in played], times + STEP_SECONDS / 2)
    return np.append(np.inf, bests)[done]
