"""Lists the public surface, a fact a line, so that a later one can be checked to be a superset.

As a script, it describes the checkout that it is given and the nasop that is installed.
"""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import yaml

# The documented names and members. The plug-ins' test reads those that only an instance has.
_PYTHON = {
    "nasop": "ExperimentFailed SpecError Search Search.ask Search.tell Search.best Search.front "
    "attach submit load_model load_trials",
    "nasop.search": "Observation Problem Problem.admits Problem.settings Searcher "
    "Searcher.Settings Searcher.ask Searcher.tell Searcher.check",
    "nasop.space": "Candidate Decision Decision.quantile Decision.value_at DrawError Space "
    "Space.draw Space.resolve",
    "nasop.schedule": "Progress Roster Resume Scheduler Scheduler.Settings Scheduler.settings "
    "Scheduler.observe Scheduler.judge Scheduler.fill Scheduler.pauses",
    "nasop_trial": "Target Target.compile Target.measure Target.device Target.drifts evaluate "
    "load_model validation_split write_onnx",
    "nasop_sdk": "Trial Trial.report Trial.save Trial.on_stop Trainable Trainable.setup "
    "Trainable.step Trainable.save Trainable.load Trainable.cleanup Trainable.run",
}
_MADE_BY_USERS = ("Search", "SpecError", "Searcher", "Scheduler", "Resume", "Trial", "Trainable")


def commands(checkout, words=()):
    programs = Path(sys.executable).parent
    if not words:
        names = ("nasop", "kubectl-nas", "kubectl_complete-nas")
        yield from (f"program {name}" for name in names if (programs / name).exists())
    text = subprocess.check_output([programs / "nasop", *words, "--help"], text=True)
    sections = dict(re.findall(r"(?m)^(\w+):\n((?:  .*\n)+)", text))
    name = " ".join(["nasop", *words])
    yield name
    for place, _ in enumerate(re.findall(r"(?m)^  \S", sections.get("Arguments", "")), 1):
        yield f"{name} <argument {place}>"
    for option in re.findall(r"(?m)^  (-\S+(?: \S+)*)", sections["Options"]):
        flags = re.findall(r"(?<!\S)--?\w[\w-]*", option)
        yield from (f"{name} {flag}" for flag in flags)
        for choices in re.findall(r"[\[<](\w+(?:\|\w+)+)[\]>]", option):
            yield from (f"{name} {max(flags, key=len)}={each}" for each in choices.split("|"))
    for word in re.findall(r"(?m)^  (\w\S*)", sections.get("Commands", "")):
        yield from commands(checkout, (*words, word))


def _fields(schema, path, root=None):
    if reference := schema.get("$ref"):
        schema = root[reference.split("/")[1]][reference.split("/")[2]] | schema
    yield path
    yield from (f"{path} allows {json.dumps(value)}" for value in schema.get("enum", ()))
    if schema.get("default") not in (None, {}, []):
        yield f"{path} defaults to {json.dumps(schema['default'], sort_keys=True)}"
    for name, inner in schema.get("properties", {}).items():
        yield from _fields(inner, f"{path}.{name}", root)
    for key, suffix in ("items", "[]"), ("additionalProperties", ".*"):
        if isinstance(schema.get(key), dict):
            yield from _fields(schema[key], path + suffix, root)


def fields(checkout):
    crd = yaml.safe_load((checkout / "crds/nasexperiments.yaml").read_text())["spec"]
    names = crd["names"]
    for name in names["kind"], names["plural"], names["singular"], *names["shortNames"]:
        yield f"{name}.{crd['group']}"
    for version in crd["versions"]:
        for column in version["additionalPrinterColumns"]:
            yield f"{version['name']} column {column['name']}"
        yield from _fields(version["schema"]["openAPIV3Schema"], version["name"])


def _defaults(values, path):
    yield path
    if isinstance(values, dict):
        for name, inner in values.items():
            yield from _defaults(inner, f"{path}.{name}")


def values(checkout):
    chart = checkout / "charts/nasop"
    schema = json.loads((chart / "values.schema.json").read_text())
    yield from _fields(schema, "values", schema)
    yield from _defaults(yaml.safe_load((chart / "values.yaml").read_text()), "values")


def python(_checkout):
    for module, names in _PYTHON.items():
        for name in names.split():
            found, path = pkgutil.resolve_name(f"{module}:{name}"), f"{module}.{name}"
            yield path
            if not (inspect.isroutine(found) or name in _MADE_BY_USERS):
                continue
            parameters = inspect.signature(found).parameters.values()
            for place, each in enumerate((p for p in parameters if p.name != "self"), 1):
                if each.kind is each.VAR_KEYWORD:
                    yield f"{path}(**)"
                elif each.kind is not each.POSITIONAL_ONLY:
                    yield f"{path}({each.name})"
                if each.kind is each.POSITIONAL_OR_KEYWORD:
                    yield f"{path}({each.name}) is argument {place}"
                if each.default is not each.empty:
                    yield f"{path}({each.name}) is optional"


def examples(checkout):
    return (file.name for file in (checkout / "examples").glob("*.yaml"))


PARTS = {part.__name__: part for part in (commands, fields, values, python, examples)}

if __name__ == "__main__":
    for title, part in PARTS.items():
        print(f"[{title}]", *sorted(set(part(Path(sys.argv[1])))), "", sep="\n")
