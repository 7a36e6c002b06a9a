"""From the documents of a file to NASExperiments."""

import math
from dataclasses import dataclass

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.documents import read_documents
from nasop.api.errors import SpecError, show, validate
from nasop.api.load import objects_in, parse_experiment
from nasop.api.values import normalise
from nasop.engine.observe import STREAK
from nasop.engine.validation import check_spec
from nasop.katib.algorithms import convert_algorithms
from nasop.katib.differences import Differences
from nasop.katib.job import convert_job
from nasop.katib.metrics import convert_collector, convert_objective
from nasop.katib.parameters import convert_parameters
from nasop.katib.placeholders import Placeholders
from nasop.katib.source import Experiment, Metadata, Object, Spec, filled, unknown_fields
from nasop.katib.template import find_job, template_config_map
from nasop.space import Space

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Imported:
    manifests: list[Object]
    differences: list[str]


def import_experiments(data: bytes) -> Imported:
    """All the Experiments in a file's bytes, or else a SpecError for the first refusal."""
    objects = [normalise(found) for found in objects_in(read_documents(data))]
    experiments = [found for found in objects if found["kind"] == "Experiment"]
    if not experiments:
        kinds = ", ".join(sorted({show(found["kind"]) for found in objects}))
        raise SpecError("", "the file holds no Katib Experiment" + (kinds and f", only {kinds}"))
    manifests, lines, used = [], [], list(experiments)
    for document in experiments:
        where = f"{_title(document)}: " if len(experiments) > 1 else ""
        differences = Differences()
        try:
            experiment = validate(Experiment, document)
            config_map = template_config_map(experiment, objects)
            manifests.append(_convert(experiment, config_map, differences))
        except SpecError as error:
            raise SpecError("", f"{where}{error}") from None
        used += [config_map] if config_map else []
        lines += [where + line for line in differences.lines]
    for other in (found for found in objects if found not in used):
        lines.append(f"{_title(other)}: left out, as it is no Experiment; apply it yourself")
    return Imported(manifests, lines)


def _title(document: Object) -> str:
    metadata = document.get("metadata")
    name = metadata.get("name", "") if isinstance(metadata, dict) else ""
    return f"{document['kind']} {show(name)}"


def _convert(experiment: Experiment, config_map: Object | None, differences: Differences) -> Object:
    spec = experiment.spec
    metadata = _metadata(experiment.metadata, differences)
    _tell_of_the_unused(experiment, differences)
    algorithms = convert_algorithms(spec, differences)
    parameters = convert_parameters(spec, algorithms.constants, differences)
    placeholders = Placeholders(spec, parameters, algorithms.checkpoint_dir, differences)
    try:
        job, path = find_job(spec.trial_template, config_map, placeholders, differences)
        job = placeholders.bind(job, path, metadata)
        trial = convert_job(job, path, experiment, placeholders, differences)
    except SpecError as error:
        raise SpecError("", placeholders.unmark(str(error))) from None
    metrics = convert_collector(spec.metrics_collector_spec, differences)
    metrics |= filled({"step": algorithms.step_metric})
    placeholders.check_all_are_used()
    converted = {
        "objectives": [convert_objective(spec.objective, differences)],
        "parameters": parameters.values | placeholders.constants,
        "search": algorithms.search,
        "scheduler": algorithms.scheduler,
        "budget": _budget(spec, differences),
        "trial": trial | filled({"metrics": metrics}),
    }
    manifest = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": metadata}
    manifest["spec"] = filled(converted)
    try:
        space = check_spec(parse_experiment(manifest).spec)
    except SpecError as error:
        raise SpecError("", f"a {KIND} cannot hold this; its {error}") from None
    _tell_of_a_small_space(space, spec, differences)
    return manifest


def _metadata(metadata: Metadata, differences: Differences) -> Object:
    name = metadata.name or metadata.generate_name.rstrip("-.")
    if not name:
        raise SpecError("metadata.name", "is required")
    if metadata.generate_name:
        text = f"the name is always {show(name)}; for a fresh search, set a new spec.run"
        differences.add("metadata.generateName", text)
    annotations = dict(metadata.annotations)
    left_out = [*(metadata.model_extra or {})]
    if annotations.pop(_LAST_APPLIED, None) is not None:
        left_out.append(f"the annotation {_LAST_APPLIED}")
    if left_out:
        differences.add("metadata", f"left out: {', '.join(left_out)}")
    kept = {"namespace": metadata.namespace, "labels": metadata.labels, "annotations": annotations}
    return {"name": name, **filled(kept)}


def _tell_of_the_unused(experiment: Experiment, differences: Differences) -> None:
    for path, hint in unknown_fields(experiment):
        if not path.startswith("metadata."):
            differences.add(path, f"left out, as it is no field of Katib's{hint}")
    if experiment.status:
        differences.add("status", "left out; the search starts afresh, without Katib's trials")
    if (policy := experiment.spec.resume_policy) != "Never":
        text = f"{policy} needs no service or volume: raising budget.trials reopens any experiment"
        differences.add("spec.resumePolicy", text)


def _budget(spec: Spec, differences: Differences) -> Object:
    budget: Object = {"trials": spec.max_trial_count, "parallel": spec.parallel_trial_count}
    if spec.max_failed_trial_count is not None:
        # Katib gives up at that many failures, and nasop at one more than it allows.
        budget["failures"] = max(spec.max_failed_trial_count - 1, 0)
    if budget.get("failures", math.inf) >= STREAK:
        text = f"the search also fails if its first {STREAK} trials all fail alike"
        differences.add("spec.maxFailedTrialCount", text)
    return filled(budget)


def _tell_of_a_small_space(space: Space, spec: Spec, differences: Differences) -> None:
    configs = math.prod(decision.size or math.inf for decision in space.declared)
    if configs < (spec.max_trial_count or math.inf) and spec.algorithm.algorithm_name != "grid":
        text = f"no config is tried twice, so the search ends after at most {configs} trials"
        differences.add("spec.maxTrialCount", text)
