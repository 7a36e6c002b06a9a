"""The checks of a spec that no schema can make, and what follows from a spec alone."""

from nasop.engine.validation.checks import check_model_fits, check_spec, problem_of
from nasop.engine.validation.edits import backfill_of, changes_space, refusals
from nasop.engine.validation.gpus import uncounted_gpus
from nasop.engine.validation.sizing import Sizer, misfit_in_size
from nasop.engine.validation.stages import (
    CONFIRM,
    RETRAIN,
    SEARCH,
    STAGES,
    SUPERNET,
    final_spec,
    first_stage,
    spec_of,
)

__all__ = [
    "CONFIRM",
    "RETRAIN",
    "SEARCH",
    "STAGES",
    "SUPERNET",
    "Sizer",
    "backfill_of",
    "changes_space",
    "check_model_fits",
    "check_spec",
    "final_spec",
    "first_stage",
    "misfit_in_size",
    "problem_of",
    "refusals",
    "spec_of",
    "uncounted_gpus",
]
