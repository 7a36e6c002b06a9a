"""`tune_mlp.py nasop|ray FOLDER SPEC`: runs the grid of mlp.py, and prints its mean accuracy."""

import json
import os
import statistics
import sys
from pathlib import Path

tuner, folder, spec = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])

if tuner == "nasop":
    import mlp

    import nasop

    trials = nasop.run(spec, mlp.objective, store=folder).trials()
    print(statistics.fmean(trial["metrics"]["val_accuracy"] for trial in trials))
else:
    import ray
    from ray import tune

    def trainable(config):
        import mlp  # once an actor, which is the quickest way that Ray offers

        mlp.train(config, tune.report)

    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    ray.init(
        num_cpus=spec["budget"]["parallel"],
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=f"{folder}/ray",
    )
    space = {
        name: tune.grid_search(found["choice"]) if isinstance(found, dict) else found
        for name, found in spec["parameters"].items()
    }
    settings = tune.TuneConfig(reuse_actors=True)
    run = tune.RunConfig(storage_path=folder, verbose=0)
    results = tune.Tuner(trainable, param_space=space, tune_config=settings, run_config=run).fit()
    print(statistics.fmean(result.metrics_dataframe["val_accuracy"].max() for result in results))
