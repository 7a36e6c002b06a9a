"""A real search under `scheduler.algorithm: auto`."""

from tests.experiments import Journal, experiment, stored_trials
from tests.testbed.release import OPERATOR

SOURCE = """
import pickle
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

x, y = load_digits(return_X_y=True)

def objective(trial):
    model = MLPClassifier(learning_rate_init=trial.params["lr"], random_state=trial.seed)
    if trial.restored:
        model = pickle.loads((trial.restored / "model").read_bytes())
    while True:
        model.partial_fit(x[:1200] / 16, y[:1200], classes=range(10))
        loss = log_loss(y[1200:], model.predict_proba(x[1200:] / 16))
        save = lambda folder: (folder / "model").write_bytes(pickle.dumps(model))
        trial.report({"loss": loss, "seen": model.t_}, save)
"""


def test_it_pauses_resumes_and_finds_a_good_network_across_a_restart_of_the_operator(release):
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"lr": {"logUniform": [1e-6, 0.1]}},
        "scheduler": {"algorithm": "auto", "pause": True, "maxSteps": 12},
        "budget": {"trials": 12, "parallel": 1},
        "trial": {"function": "mlp:objective", "files": {"mlp.py": SOURCE}},
    }
    release.apply(experiment("curves", spec))
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, "curves")
        release.until(lambda: len(journal.events("TrialPaused")) >= 3, "three pauses")
        release.kubectl("scale", f"deployment/{OPERATOR}", "--replicas=0")
        release.until(lambda: len(release.items("pods", "!job-name")) == 1, "only the store")
        assert len(journal.events("TrialEnded")) < 12
        release.kubectl("scale", f"deployment/{OPERATOR}", "--replicas=1")
        best = release.wait_for_phase("curves", "Succeeded")["best"]
        trials = stored_trials(bucket, release.namespace, "curves")
        assert journal.events("TrialResumed")
    assert best["score"] < 0.5
    assert max(trial["step"] for trial in trials) == 12
    assert sum(trial["step"] for trial in trials) < 12 * 12 * 0.75
    assert all(t["metrics"]["seen"] == 1200 * t["metrics"]["step"] for t in trials)
