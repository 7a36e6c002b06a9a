"""Builds a model that is a module, to learn its choices and its size."""

import traceback
from dataclasses import replace

import torch
from pydantic import TypeAdapter

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.network import ModuleInfo
from nasop.network.modules import SIZES
from nasop.protocol import Assignment
from nasop.space.choices import with_choices
from nasop.store import Store
from nasop_trial.data import cached_dataset
from nasop_trial.errors import Invalid
from nasop_trial.inspection.choices import ChoiceFinder
from nasop_trial.inspection.sizes import fit_sizes
from nasop_trial.log import say
from nasop_trial.model import choice_points
from nasop_trial.worker import failure


def inspect_module(assignment: Assignment, store: Store) -> tuple[DatasetInfo, ModuleInfo]:
    survey = assignment.survey
    manifest, final = (Spec.model_validate(survey[key]) for key in ("manifest", "spec"))
    assert final.model
    torch.set_num_threads(1)
    if final.model.get("pretrained"):
        return _inspect_pretrained(final, assignment, store)
    if "data" in survey:
        data = TypeAdapter(DatasetInfo).validate_python(survey["data"])
    else:
        data = cached_dataset(assignment, store).info
    finder = ChoiceFinder(data)
    try:
        finder.search([manifest, final])
        return data, _with_sizes(ModuleInfo(points=finder.points()), final, data)
    except Exception as error:  # it may need a GPU, and a search of its args can go on without
        say(traceback.format_exc().rstrip())
        return data, ModuleInfo(points=finder.points(), problem=failure(error).message)


def _inspect_pretrained(
    spec: Spec, assignment: Assignment, store: Store
) -> tuple[DatasetInfo, ModuleInfo]:
    try:
        from nasop_trial.inspection.pretrained import fetch_pretrained
    except ModuleNotFoundError as error:
        raise Invalid(f'spec.model.pretrained needs the "pretrained" extra: {error}') from None
    data, encoder = fetch_pretrained(spec, assignment, store)
    spec = spec.model_copy(update={"model": (spec.model or {}) | {"encoder": encoder}})
    return data, _with_sizes(ModuleInfo(points=choice_points(encoder), encoder=encoder), spec, data)


def _with_sizes(module: ModuleInfo, spec: Spec, data: DatasetInfo) -> ModuleInfo:
    if not (spec.hardware or module.encoder or set(SIZES) & set(spec.steering_metrics)):
        return module
    amounts, margins = fit_sizes(with_choices(spec, module.points), data)
    return replace(module, amounts=amounts, margins=margins)
