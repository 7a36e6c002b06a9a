"""The day after a search, step by step, wherever it runs."""

import copy

# The best `x` is 1.5. A seed adds a little noise, and x = 0.5 crashes until it is mended.
SCRIPT = """
import os, sys
x, seed = float(sys.argv[1]), int(sys.argv[2])
if x == 0.5 and {is_broken}:
    sys.exit("a bug")
print(f"loss={{abs(x - 1.5) + seed % 1000 / 1e5}}")
"""


def steer(place, command):
    """`place` has `apply(spec)`, `write(script)`, `nasop(...)`, `settle()` and `trials()`."""
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"x": {"uniform": [0, 1]}},
        "search": {"algorithm": "random", "initial": [{"x": 0.25}, {"x": 0.5}]},
        "budget": {"trials": 2, "parallel": 2},
        "trial": {"command": command, "args": ["${params.x}", "${trial.seed}"]},
    }
    known = []

    def settle():
        """The status and the new trials, once it is checked that no earlier result is lost."""
        status, trials = place.settle(), place.trials()
        results = [(t["state"], t["parameters"], t["metrics"]) for t in trials]
        assert results[: len(known)] == known
        new = trials[len(known) :]
        known[:] = results
        return status, new

    place.write(SCRIPT.format(is_broken=True))
    place.apply(copy.deepcopy(spec))
    _, (good, failed) = settle()
    assert (good["state"], failed["cause"]) == ("Succeeded", "Crashed")

    place.write(SCRIPT.format(is_broken=False))
    place.apply(copy.deepcopy(spec))
    settle()
    assert "1 trial again: 1." in place.nasop("retry", "--failed")
    status, [retry] = settle()
    assert (retry["retryOf"], retry["seed"], status["best"]["number"]) == (1, failed["seed"], 2)
    assert good["code"] == failed["code"] != retry["code"]
    assert "The code has changed within this run" in status["warnings"][0]

    spec["parameters"]["x"]["uniform"] = [0.5, 2]
    spec["search"]["initial"] = [{"x": 0.5}, {"x": 1.9}]
    place.apply(copy.deepcopy(spec))
    _, [appended] = settle()
    assert appended["parameters"] == {"x": 1.9}
    assert [trial["outsideSpace"] for trial in place.trials()] == [True, False, False, False]

    place.nasop("add", "x=14e-1")
    status, [added] = settle()
    assert (added["parameters"], status["best"]["number"]) == ({"x": 1.4}, 4)

    place.apply(spec | {"confirm": {"top": 2, "seeds": 2}})
    status, seeds = settle()
    assert [trial["parameters"]["x"] for trial in seeds] == [1.4, 1.4, 1.9, 1.9]
    first, second = status["confirmation"]["leaders"]
    assert (first["number"], second["number"], status["confirmation"]["isClear"]) == (4, 3, True)
    assert first["low"] < status["best"]["score"] == first["mean"] < first["high"]
    assert first["mean"] == (seeds[0]["metrics"]["loss"] + seeds[1]["metrics"]["loss"]) / 2
