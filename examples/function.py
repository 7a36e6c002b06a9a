"""Tunes a forest for scikit-learn's digits. Run it with `python examples/function.py`."""

from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

import nasop

images, labels = load_digits(return_X_y=True)


def objective(trial):
    model = ExtraTreesClassifier(30, random_state=trial.seed, **trial.params)
    return cross_val_score(model, images, labels, cv=3).mean()


spec = {
    "objectives": [{"metric": "accuracy", "direction": "maximize"}],
    "parameters": {"max_features": {"uniform": [0.05, 0.9]}, "max_depth": {"int": [2, 16]}},
    "budget": {"trials": 12, "parallel": 2},
}
print(nasop.run(spec, objective, name="forest").best()["parameters"])
