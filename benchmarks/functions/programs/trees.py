"""A plain XGBoost script, which takes about 0.2 s once its imports are done."""

import argparse

from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from xgboost import XGBClassifier


def load():
    return make_classification(3000, 20, n_informative=10, random_state=0)


def loss_of(data, **params):
    x, y = data
    model = XGBClassifier(n_estimators=45, n_jobs=1, **params).fit(x[:2000], y[:2000])
    return log_loss(y[2000:], model.predict_proba(x[2000:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--eta", type=float)
    parser.add_argument("--subsample", type=float)
    print(f"loss={loss_of(load(), **vars(parser.parse_args()))}")
