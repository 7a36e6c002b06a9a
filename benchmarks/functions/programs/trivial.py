"""`trivial.py nasop|optuna FOLDER [TRIALS]`: random search of a parabola, two trials at a time."""

import sys

tuner, folder, trials = sys.argv[1], sys.argv[2], int((sys.argv[3:] or [1000])[0])

if tuner == "nasop":
    import nasop

    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"x": {"uniform": [-10, 10]}},
        "search": {"algorithm": "random"},
        "budget": {"trials": trials, "parallel": 2},
    }
    handle = nasop.run(spec, lambda trial: (trial.params["x"] - 2) ** 2, store=folder)
    assert handle.status().trials.succeeded == trials
    print(handle.status().best.score)
else:
    import optuna

    sampler = optuna.samplers.RandomSampler()
    study = optuna.create_study(storage=f"sqlite:///{folder}/study.db", sampler=sampler)
    study.optimize(lambda trial: (trial.suggest_float("x", -10, 10) - 2) ** 2, trials, n_jobs=2)
    print(study.best_value)
