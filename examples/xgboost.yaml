# XGBoost under ASHA, which first judges a trial after 10 rounds. It needs xgboost and scikit-learn:
# on a cluster, set trial.image to an image that has them.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: xgboost
spec:
  objectives:
    - {metric: val/logloss, direction: minimize}
  parameters:
    learning_rate: {logUniform: [0.03, 0.5]}
    max_depth: {int: [1, 6]}
  scheduler: {algorithm: asha, minSteps: 10, pause: true}
  budget: {trials: 4, parallel: 2}
  trial:
    sdk: true
    command: [python3, "${trial.filesDir}/train.py"]
    files:
      train.py: |
        import xgboost
        from nasop_sdk import Trial
        from nasop_sdk.xgboost import NasopCallback
        from sklearn.datasets import load_breast_cancer

        trial = Trial(learning_rate=0.1, max_depth=3)
        x, y = load_breast_cancer(return_X_y=True)
        xgboost.train(
            {"objective": "binary:logistic", "nthread": 1, **trial.params},
            xgboost.DMatrix(x[:400], y[:400]),
            num_boost_round=200,
            evals=[(xgboost.DMatrix(x[400:], y[400:]), "val")],
            early_stopping_rounds=20,
            callbacks=[NasopCallback()],
        )
