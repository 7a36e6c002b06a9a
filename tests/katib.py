"""Small Katib Experiments, and what an import makes of them."""

import json

import pytest

from nasop.api.documents import read_documents
from nasop.api.errors import SpecError
from nasop.api.load import parse_experiment
from nasop.client.yaml_files import to_yaml
from nasop.engine.runtime.command import build_launch
from nasop.katib import import_experiments

RATE = "${trialParameters.rate}"


def parameter(kind="double", name="rate", **space):
    return {"name": name, "parameterType": kind, "feasibleSpace": space}


def algorithm(name, **settings):
    listed = [{"name": key, "value": value} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


def job(container=None, pod=None, **spec):
    main = {"name": "main", "image": "example.com/fit:1", "command": ["fit", f"--rate={RATE}"]}
    pod = {"containers": [main | (container or {})], "restartPolicy": "Never", **(pod or {})}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}, **spec}}


def katib(trial=None, template=None, references=None, **spec):
    """It minimises `loss` over one parameter, which the template cites as RATE."""
    parameters = spec.get("parameters", [parameter(min="0.1", max="0.9")])
    references = {"rate": parameters[0]["name"], **(references or {})}
    defaults = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": algorithm("random"),
        "parameters": parameters,
        "trialTemplate": {
            "primaryContainerName": "main",
            "trialParameters": [{"name": k, "reference": v} for k, v in references.items()],
            "trialSpec": trial or job(),
            **(template or {}),
        },
    }
    head = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    return head | {"metadata": {"name": "moved", "namespace": "team"}, "spec": defaults | spec}


def file_of(*documents):
    return "\n---\n".join(map(json.dumps, documents)).encode()


class Converted:
    """The one manifest, as it is read back from its YAML."""

    def __init__(self, *documents):
        imported = import_experiments(file_of(*documents))
        [self.manifest] = read_documents("---\n".join(map(to_yaml, imported.manifests)).encode())
        self.spec, self.trial = self.manifest["spec"], self.manifest["spec"]["trial"]
        self.model = parse_experiment(self.manifest).spec
        self.told = "\n".join(imported.differences)

    def launch(self, **parameters):
        values = self.spec["parameters"] | parameters
        own = {"number": 7, "seed": 0, "tag": "7", "checkpoint_dir": "/saved"}
        return build_launch(self.model.trial, parameters=values, **own)


def refusal(*documents):
    with pytest.raises(SpecError) as refused:
        import_experiments(file_of(*documents))
    return str(refused.value)
