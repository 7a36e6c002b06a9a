"""`tune_trees.py nasop|optuna FOLDER SPEC`: tunes the function of trees.py, two at a time."""

import json
import sys

import trees

tuner, folder, spec = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
data = trees.load()

if tuner == "nasop":
    import nasop

    handle = nasop.run(spec, lambda trial: trees.loss_of(data, **trial.params), store=folder)
    assert handle.status().trials.succeeded == spec["budget"]["trials"]
    print(handle.status().best.score)
else:
    import optuna

    def objective(trial):
        ranges = {name: found["uniform"] for name, found in spec["parameters"].items()}
        params = {name: trial.suggest_float(name, *ends) for name, ends in ranges.items()}
        return trees.loss_of(data, **params)

    sampler = optuna.samplers.RandomSampler()
    study = optuna.create_study(storage=f"sqlite:///{folder}/study.db", sampler=sampler)
    study.optimize(objective, spec["budget"]["trials"], n_jobs=2)
    print(study.best_value)
