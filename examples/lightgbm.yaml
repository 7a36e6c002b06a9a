# LightGBM under ASHA, which first judges a trial after 10 rounds. It needs lightgbm and scikit-learn:
# on a cluster, set trial.image to an image that has them.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: lightgbm
spec:
  objectives:
    - {metric: val/binary_logloss, direction: minimize}
  parameters:
    learning_rate: {logUniform: [0.03, 0.5]}
    num_leaves: {logInt: [2, 32]}
  scheduler: {algorithm: asha, minSteps: 10, pause: true}
  budget: {trials: 4, parallel: 2}
  trial:
    sdk: true
    command: [python3, "${trial.filesDir}/train.py"]
    files:
      train.py: |
        import lightgbm
        from nasop_sdk import Trial
        from nasop_sdk.lightgbm import nasop_callback
        from sklearn.datasets import load_breast_cancer

        trial = Trial(learning_rate=0.1, num_leaves=8)
        x, y = load_breast_cancer(return_X_y=True)
        lightgbm.train(
            {"objective": "binary", "num_threads": 1, "verbosity": -1, **trial.params},
            lightgbm.Dataset(x[:400], y[:400]),
            num_boost_round=200,
            valid_sets=[lightgbm.Dataset(x[400:], y[400:])],
            valid_names=["val"],
            **nasop_callback(callbacks=[lightgbm.early_stopping(20)]),
        )
