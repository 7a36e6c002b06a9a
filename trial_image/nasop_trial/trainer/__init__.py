"""The built-in PyTorch trainer."""

from nasop_trial.trainer.evaluation import score_on_test_set
from nasop_trial.trainer.loop import run

__all__ = ["run", "score_on_test_set"]
