"""A trial's attempts, with nasop's variables and its parser but without a runner."""

import json
import shutil

from nasop.engine.runtime import OutputParser


class Attempts:
    def __init__(self, forks, objective, folder):
        self._forks, self._objective = forks, objective
        self._folder, self._checkpoints = folder, folder / "checkpoints"

    def run(self, status=0, supervised=True, **params):
        """The score at each step, as nasop reads it. Each attempt has an empty working folder."""
        env = {"SETTINGS": json.dumps(params)}
        if supervised:
            env |= {"NASOP_PARAMS": env["SETTINGS"], "NASOP_CHECKPOINT_DIR": str(self._checkpoints)}
        self._run([], env, status)
        parser = OutputParser(self._objective, "step")
        lines = enumerate(self.output.encode().splitlines(), 1)
        updates = [each for line in lines if (each := parser.parse(*line)) and not each.amends]
        self.ends_at = [each.step for each in updates if each.metrics.get("stop_flag")]
        scores = {each.step: each.metrics[self._objective] for each in updates}
        assert len(scores) == len(updates) or not supervised, self.output
        return scores

    @property
    def checkpoint(self):
        return max(self._checkpoints.glob("step-*"), key=lambda path: int(path.name.split("-")[1]))

    def score_afresh(self, **params):
        self._run([self.checkpoint], {"SETTINGS": json.dumps(params)}, 0)
        return self.noted("score")

    def noted(self, name):
        return json.loads((self.working_folder / name).read_text())

    def hand_on(self):
        """Its checkpoint becomes that of a warm start."""
        self.checkpoint.rename(self._checkpoints / "step-0-1+")

    def forget(self):
        shutil.rmtree(self._checkpoints)

    def _run(self, words, env, status):
        self.working_folder = self._folder / "attempt"
        shutil.rmtree(self.working_folder, ignore_errors=True)
        self.working_folder.mkdir()
        code, self.output = self._forks.run(words, self.working_folder, env)
        assert code == status, self.output
