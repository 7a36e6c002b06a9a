"""Targets: what compiles a network for a device, and times it there."""

from nasop_trial.targets.base import Target
from nasop_trial.targets.profiling import profile, time_finalists
from nasop_trial.targets.registry import make_target

__all__ = ["Target", "make_target", "profile", "time_finalists"]
