# An argparse script that knows nothing of nasop, and whose flags depend on each other: each booster
# refuses the other's, and --patience needs --early-stopping. An inactive value gives no flag.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: boosted-trees
spec:
  objectives:
    - {metric: val_log_loss, direction: minimize}
  parameters:
    rate: {logUniform: [0.02, 0.5]}
    booster:
      choice:
        - name: exact
          depth: {int: [1, 4]}
          subsample: {uniform: [0.5, 1]}
        - name: histogram
          leaves: {logInt: [4, 32]}
    stopping:
      choice:
        - {enabled: false}
        - {enabled: true, patience: {int: [3, 10]}}
  budget: {trials: 6, parallel: 2}
  trial:
    command: [python3, "${trial.filesDir}/boost.py"]
    flags:
      learning-rate: ${params.rate}
      booster: ${params.booster.name}
      max-depth: ${params.booster.depth}
      subsample: ${params.booster.subsample}
      max-leaves: ${params.booster.leaves}
      early-stopping: ${params.stopping.enabled}
      patience: ${params.stopping.patience}
    flagStyle: {booleans: bare}   # without --early-stopping, it is off
    env:
      - {name: OMP_NUM_THREADS, value: "1"}
    files:
      boost.py: |
        import argparse

        from sklearn.datasets import load_breast_cancer
        from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
        from sklearn.metrics import log_loss
        from sklearn.model_selection import train_test_split

        parser = argparse.ArgumentParser()
        parser.add_argument("--learning-rate", type=float, default=0.1)
        parser.add_argument("--booster", choices=["exact", "histogram"], default="exact")
        parser.add_argument("--max-depth", type=int)
        parser.add_argument("--subsample", type=float)
        parser.add_argument("--max-leaves", type=int)
        parser.add_argument("--early-stopping", action="store_true")
        parser.add_argument("--patience", type=int)
        args = parser.parse_args()
        if args.booster == "histogram" and (args.max_depth or args.subsample):
            parser.error("--max-depth and --subsample need --booster=exact")
        if args.booster == "exact" and args.max_leaves:
            parser.error("--max-leaves needs --booster=histogram")
        if args.early_stopping != bool(args.patience):
            parser.error("--early-stopping and --patience need each other")

        if args.booster == "exact":
            model = GradientBoostingClassifier(
                max_depth=args.max_depth or 3,
                subsample=args.subsample or 1.0,
                n_iter_no_change=args.patience,
            )
        else:
            model = HistGradientBoostingClassifier(
                max_leaf_nodes=args.max_leaves or 31,
                early_stopping=args.early_stopping,
                n_iter_no_change=args.patience or 10,
            )
        model.set_params(learning_rate=args.learning_rate, random_state=0)

        data = load_breast_cancer(return_X_y=True)
        x, x_val, y, y_val = train_test_split(*data, random_state=0)
        model.fit(x, y)
        loss = log_loss(y_val, model.predict_proba(x_val))
        print(f"val_log_loss={loss} val_accuracy={model.score(x_val, y_val)}")
