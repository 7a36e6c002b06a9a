"""The checks of a spec that no schema can make, and what follows from a spec alone."""

from nasop.engine.validation.checks import (
    Sizer,
    check_model_fits,
    check_spec,
    known_data,
    last_step,
    misfit_in_size,
    problem_of,
)
from nasop.engine.validation.stages import (
    RETRAIN,
    SEARCH,
    STAGES,
    SUPERNET,
    final_spec,
    first_stage,
    spec_of,
)

__all__ = [
    "RETRAIN",
    "SEARCH",
    "STAGES",
    "SUPERNET",
    "Sizer",
    "check_model_fits",
    "check_spec",
    "final_spec",
    "first_stage",
    "known_data",
    "last_step",
    "misfit_in_size",
    "problem_of",
    "spec_of",
]
