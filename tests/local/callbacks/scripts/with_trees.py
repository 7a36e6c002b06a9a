"""XGBoost or LightGBM, by `train` or by an estimator, on data that they soon overfit."""

import pickle

import lightgbm
import numpy
import xgboost
from staging import begin_batch, note, settings, to_score

from nasop_sdk.lightgbm import nasop_callback
from nasop_sdk.xgboost import NasopCallback

random = numpy.random.default_rng(0)
x = random.normal(size=(400, 4)).astype("float32")
y = x[:, 0] + random.normal(size=400)
train, val = (x[:200], y[:200]), (x[200:], y[200:])
rounds, rate, patience = (
    settings.get("rounds", 45),
    settings.get("lr", 0.1),
    settings.get("patience"),
)
every, is_estimator = settings.get("every"), settings.get("estimator")


def rmse(model):
    return float(numpy.sqrt(numpy.mean((model.predict(val[0]) - val[1]) ** 2)))


class Watch(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        begin_batch(epoch)


def with_xgboost():
    model = xgboost.XGBRegressor()
    if to_score:
        model.load_model(to_score / "model.ubj")
        return note("score", rmse(model))
    params = {"learning_rate": rate, "max_depth": 2}
    callbacks = [NasopCallback(every), Watch()]
    if settings.get("stops_first"):
        callbacks.insert(0, xgboost.callback.EarlyStopping(rounds=patience, save_best=True))
    if is_estimator:
        options = {"n_estimators": rounds, "callbacks": callbacks}
        model.set_params(**params, **options, early_stopping_rounds=patience)
        model.fit(*train, eval_set=[val])
        pickle.dumps(model)
    else:
        evals = [(xgboost.DMatrix(*val), "validation_0")]
        options = {"evals": evals, "callbacks": callbacks, "early_stopping_rounds": patience}
        booster = xgboost.train(params, xgboost.DMatrix(*train), rounds, **options)
        model.load_model(booster.save_raw())
    return note("final", rmse(model))


def with_lightgbm():
    if to_score:
        return note("score", rmse(lightgbm.Booster(model_file=to_score / "model.txt")))
    params = {"learning_rate": rate, "num_leaves": 4, "metric": "rmse", "verbosity": -1}
    callbacks = [lambda env: begin_batch(env.iteration), lightgbm.log_evaluation()]
    if settings.get("stops_first"):
        callbacks.append(lightgbm.early_stopping(patience))
    elif patience:
        params["early_stopping_round"] = patience
    ours = nasop_callback(callbacks, every=every)
    if is_estimator:
        model = lightgbm.LGBMRegressor(n_estimators=rounds, **params)
        model.fit(*train, eval_X=val[0], eval_y=val[1], eval_names=["validation_0"], **ours)
    else:
        data, sets = lightgbm.Dataset(*train), [lightgbm.Dataset(*val)]
        model = lightgbm.train(params, data, rounds, sets, ["validation_0"], **ours)
    return note("final", rmse(model))


with_xgboost() if settings["library"] == "xgboost" else with_lightgbm()
