"""Manifests with their verdicts. tests/api holds a real API server to the same tables."""

import codecs
import copy
import json

import yaml

LOSS = {"metric": "loss", "direction": "minimize"}
BUILT_IN = {"model": {"layers": []}, "data": {"name": "digits"}, "trial.command": None}


def manifest(changes=None, name="sample"):
    """A valid experiment, with `changes` set at dotted paths under spec. None removes a field."""
    spec = {"objectives": [dict(LOSS)], "trial": {"command": ["train"]}}
    for path, value in copy.deepcopy(changes or {}).items():
        *parents, last = path.split(".")
        holder = spec
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = value
        if value is None:
            del holder[last]
    head = {"apiVersion": "nasop.dev/v1alpha1", "kind": "NASExperiment"}
    return head | {"metadata": {"name": name}, "spec": spec}


def with_parameters(body, name="sample"):
    """A manifest's text, with the YAML in `body` as its spec.parameters."""
    indented = "".join(f"    {line}\n" for line in body.split("\n"))
    return f"{yaml.safe_dump(manifest(name=name))}  parameters:\n{indented}"


def ids(cases):
    return [json.dumps(case[0] if isinstance(case, tuple) else case)[:70] for case in cases]


ACCEPTED = [
    BUILT_IN | {"data.validation": 10000},
    BUILT_IN | {"data.validation": "1e-1", "trial.image": "registry.example/team/trial:1"},
    {"trial.command": None, "trial.image": "mine"},
    {"objectives": [LOSS | {"target": "1e-3"}, {"metric": "val/acc", "direction": "maximize"}]},
    {"constraints": [{"metric": "flops", "min": "-.5", "max": 1e9}]},
    {"budget": {"trials": 1e3, "failures": 0, "duration": "1h30m", "gpuHours": 0.5}},
    {"trial.timeout": "2d", "trial.stallTimeout": "5ms", "trial.gracePeriod": "0s"},
    {"trial.resources": {"cpu": 0.5, "memory": "1.5Gi", "gpu": 2}},
    {"trial.resources": {"cpu": "500m", "memory": 1e9}},
    {"trial.labels": {"kueue.x-k8s.io/queue-name": "a_b", "empty": ""}},
    {"trial.annotations": {"example.com/note": "any text, even 日本語"}},
    {"trial.env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]},
    {"trial.env": [{"name": "EMPTY"}], "trial.envFrom": [{"configMapRef": {"name": "c"}}]},
    {"trial.podTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": {"nodeName": "n1"}}},
    {"scheduler": {"algorithm": "anything", "minSteps": 3, "maxSteps": 3, "reductionFactor": 2.5}},
    {"search.initial": [{"lr": 0.1}], "trial.flags": {"fast": True, "lr": "${params.lr}"}},
    {"storage": {"url": "s3://bucket/a b", "endpoint": "http://s3.local:8333", "secretName": "s"}},
    {"storage.url": "/mnt/runs/12:30", "run": "second_try.2", "checkpoints.keepTop": 1},
    BUILT_IN | {"load": {"name": "old", "trial": 0, "parts": ["weights", "trainer"]}},
    BUILT_IN | {"data": {"path": "a.txt", "tokens": "words", "sequenceLength": 20}},
    {"retrain": {"top": 3, "parameters": {"width": 64}, "budget": {"gpuHours": 0.5}}},
    BUILT_IN | {"hardware": {"nodeSelector": {"a.io/b": "c"}, "table": {"name": "old"}}},
    {"constraints": [{"metric": "latency", "min": "500us", "max": "5ms"}]},
    {"trial.files": {"a_b-1.py": "x"}, "trial.sdk": True, "trial.restricted": False},
    {"trial.metrics": {"file": "${trial.outputDir}/log", "patterns": ["(a)=(b)"]}},
    {"search.members": [{"decisions": {"lr": 0.1}, "metrics": {"loss": 1}}]},
]

# The changes, the path that is blamed, and words of the cause.
REFUSED = [
    ({"objectives": None}, "objectives", "is required"),
    ({"objectives": []}, "objectives", "at least 1"),
    ({"objectives": LOSS}, "objectives", "must be a list, not a map"),
    ({"objectives": [LOSS, LOSS]}, "objectives", "different metric"),
    ({"objectives": [{"direction": "minimize"}]}, "objectives[0].metric", "is required"),
    ({"objectives": [LOSS | {"metric": ""}]}, "objectives[0].metric", "must not be empty"),
    ({"objectives": [LOSS | {"direction": "minimise"}]}, "objectives[0].direction", '"minimize"?'),
    ({"objectives": [LOSS | {"traget": 1}]}, "objectives[0].traget", 'did you mean "target"?'),
    ({"objectives": [LOSS | {"target": "low"}]}, "objectives[0].target", "must be a number"),
    ({"objectives": [LOSS | {"target": "nan"}]}, "objectives[0].target", "must be a number"),
    ({"objectives": [LOSS | {"target": True}]}, "objectives[0].target", "not a boolean"),
    ({"objectives": [LOSS | {"target": []}]}, "objectives[0].target", "not a list"),
    ({"objectives": [LOSS | {"target": {"a": 1}}]}, "objectives[0].target", "not a map"),
    ({"constraints": [{"metric": "flops"}]}, "constraints[0]", "needs min or max"),
    ({"budget.trails": 4}, "budget.trails", 'did you mean "trials"?'),
    ({"budget.gpu_hours": 4}, "budget.gpu_hours", 'did you mean "gpuHours"?'),
    ({"budget.trials": 0}, "budget.trials", "must be at least 1, not 0"),
    ({"budget.trials": 2.5}, "budget.trials", "must be a whole number"),
    ({"budget.trials": True}, "budget.trials", "not a boolean"),
    ({"budget.trials": "5"}, "budget.trials", "without quotes"),
    ({"budget.gpuHours": 0}, "budget.gpuHours", "must be above 0, not 0"),
    ({"budget.duration": 90}, "budget.duration", "write 90s, 90m or 90h"),
    ({"budget.duration": "90"}, "budget.duration", "write 90s, 90m or 90h"),
    ({"budget.duration": "1 hour"}, "budget.duration", "such as 90s"),
    ({"budget.duration": "1h\n"}, "budget.duration", "such as 90s"),
    ({"budget.duration": "0h0m"}, "budget.duration", "longer than zero"),
    ({"stop": "true"}, "stop", "without quotes"),
    ({"stop": 1}, "stop", "must be true or false"),
    ({"run": 2}, "run", "must be text, not a number; put it in quotes"),
    ({"run": "../other"}, "run", "letters, digits"),
    ({"run": ""}, "run", "letters, digits"),
    ({"search.seed": -1}, "search.seed", "at least 0"),
    ({"search.repeats": 0}, "search.repeats", "at least 1"),
    ({"scheduler": {"minSteps": 4, "maxSteps": 3}}, "scheduler.minSteps", "above maxSteps"),
    ({"scheduler.reductionFactor": 1}, "scheduler.reductionFactor", "must be above 1"),
    ({"trial.command": None}, "trial", "needs a command or an image"),
    ({"trial.command": "python train.py"}, "trial.command", "must be a list, not text"),
    ({"trial.args": ["--epochs", 5]}, "trial.args[1]", "put it in quotes"),
    ({"trial.image": "my image"}, "trial.image", "without spaces"),
    ({"trial.resources.memory": "4GB"}, "trial.resources.memory", "Kubernetes quantity"),
    ({"trial.resources.cpu": -1}, "trial.resources.cpu", "above 0"),
    ({"trial.resources.gpu": -1}, "trial.resources.gpu", "whole count"),
    ({"trial.pack": 0}, "trial.pack", "at least 1"),
    ({"trial.labels": {"team": "a b"}}, "trial.labels.team", "letters, digits"),
    ({"trial.labels": {"a/b/c": "x"}}, "trial.labels.a/b/c", "a key must be"),
    ({"trial.labels": {"nasop.dev/run": "x"}}, "trial.labels.nasop.dev/run", "reserved"),
    ({"trial.annotations": {"nasop.dev/a": "x"}}, "trial.annotations.nasop.dev/a", "reserved"),
    ({"trial.env": [{"name": "NASOP_PARAMS"}]}, "trial.env[0].name", "reserved"),
    ({"trial.env": [{"name": "A=1"}]}, "trial.env[0].name", "without '='"),
    ({"trial.env": [{"name": "A", "value": 1}]}, "trial.env[0].value", "put it in quotes"),
    ({"trial.env": [{"name": "A", "vaule": "1"}]}, "trial.env[0].vaule", 'mean "value"?'),
    ({"trial.env": [{"name": "A", "valueFrom": {}}]}, "trial.env[0].valueFrom", "exactly one"),
    (
        {"trial.env": [{"name": "A", "value": "", "valueFrom": {"fieldRef": {"fieldPath": "a"}}}]},
        "trial.env[0].valueFrom",
        "together with value",
    ),
    ({"trial.envFrom": [{"prefix": "A_"}]}, "trial.envFrom[0]", "exactly one"),
    ({"trial.podTemplate": {"nodeName": "n1"}}, "trial.podTemplate.nodeName", "metadata, spec"),
    ({"storage.url": "gs://bucket"}, "storage.url", "s3://bucket/prefix"),
    ({"storage.url": "s3:/bucket"}, "storage.url", "s3://bucket/prefix"),
    ({"storage.endpoint": "http://me:pw@host"}, "storage.endpoint", "without credentials"),
    ({"storage.secretName": "My_Secret"}, "storage.secretName", "lower-case"),
    (BUILT_IN | {"load": {"name": "old", "parts": ["wieghts"]}}, "load.parts[0]", '"weights"?'),
    ({"hardware.target": "torch"}, "hardware", "needs spec.model"),
    ({"retrain.top": 0}, "retrain.top", "at least 1"),
    (BUILT_IN | {"data": None}, "data", "is required with spec.model"),
    (BUILT_IN | {"data.validation": 0}, "data.validation", "fraction"),
    (BUILT_IN | {"trial.command": ["train"]}, "trial.command", "together with spec.model"),
    (BUILT_IN | {"trial.metrics.file": "/a/b"}, "trial.metrics", "together with spec.model"),
    (BUILT_IN | {"trial.sdk": True}, "trial.sdk", "together with spec.model"),
    (
        {"trial.metrics": {"file": "/a/b", "tensorBoard": "/c"}},
        "trial.metrics.tensorBoard",
        "together with",
    ),
    (BUILT_IN | {"trial.args": ["-v"]}, "trial.args", "together with spec.model"),
    (BUILT_IN | {"trial.flags": {"v": True}}, "trial.flags", "together with spec.model"),
]
# The schema cannot do arithmetic on a field that may be a number or text.
REFUSED_BY_THE_OPERATOR = [
    ({"constraints": [{"metric": "m", "min": 2, "max": 1}]}, "constraints[0].min", "above max"),
    ({"constraints": [{"metric": "m", "max": "5s"}]}, "constraints[0].max", "takes a unit"),
    ({"budget.gpuHours": "-1"}, "budget.gpuHours", "must be above 0"),
    ({"constraints": [{"metric": "m", "max": "1e999"}]}, "constraints[0].max", "finite"),
    ({"trial.resources.memory": "512m"}, "trial.resources.memory", "512Mi"),
    (BUILT_IN | {"data.validation": 1.5}, "data.validation", "whole count"),
]

ORIGINAL = {
    "parameters": {"lr": {"choice": [1, 0.5]}},
    "constraints": [{"metric": "flops", "max": 10}],
    "trial.env": [{"name": "TOKEN", "value": "old-secret"}],
    "retrain.parameters": {"lr": 1},
}
ALLOWED_EDITS = [
    {"objectives": [LOSS | {"target": 0.1}]},
    {"budget": {"trials": 9, "parallel": 3, "failures": 1, "duration": "1h", "gpuHours": 2}},
    {"trial.resources.gpu": 1, "trial.labels": {"a": "b"}, "trial.annotations": {"a": "b"}},
    {"trial.reuse": False, "trial.pack": 1, "search.warmStart": [{"name": "earlier"}]},
    {"trial.podTemplate": {"spec": {"nodeName": "n1"}}, "trial.gracePeriod": "1m"},
    {"trial.timeout": "1h", "trial.stallTimeout": "1h", "trial.pendingTimeout": "1h"},
    {"checkpoints": {"interval": "1m", "keepTop": 2}, "storage.secretName": "s", "stop": True},
    {"search": {"algorithm": "auto", "seed": 0}, "scheduler.reductionFactor": 3, "run": "1"},
    {"objectives": [LOSS | {"use": "best"}], "trial.args": [], "trial.flags": {}},
    {"retrain.top": 2, "retrain.budget.gpuHours": 5, "retrain.resources.gpu": 2},
    {"parameters": {"lr": {"choice": [1.0, 0.5]}}},
    {"trial.image": "other", "trial.files": {"train.py": "pass"}, "forbid": ["lr > 2"]},
    {"search.initial": [{"lr": 1}], "confirm": {"top": 2}, "webhook": {"secretName": "hook"}},
    BUILT_IN | {"run": "2", "parameters": None, "search.seed": 1},
]
# The API server leaves these to the operator.
EDITS_OF_THE_SPACE = [
    {"parameters.lr.choice": [1, 0.25]},
    {"parameters.width": {"int": [1, 4]}, "trial.flags": {"width": "${params.width}"}},
    {"training": {"epochs": 2}},
]
# The edit, and the path that is blamed.
FORBIDDEN_EDITS = [
    ({"objectives": [LOSS | {"direction": "maximize"}]}, "objectives[0].direction"),
    ({"objectives": [LOSS | {"use": "last"}]}, "objectives[0].use"),
    ({"objectives": [LOSS, LOSS | {"metric": "flops"}]}, "objectives"),
    ({"constraints": [{"metric": "flops", "max": 11}]}, "constraints[0].max"),
    ({"data": {"name": "digits"}}, "data"),
    ({"search.seed": 1}, "search.seed"),
    ({"scheduler.maxSteps": 5}, "scheduler.maxSteps"),
    ({"trial.command": ["test"]}, "trial.command[0]"),
    ({"trial.flags": {"fast": True}}, "trial.flags.fast"),
    ({"trial.env": [{"name": "TOKEN", "value": "new-secret"}]}, "trial.env[0].value"),
    ({"trial.metrics.step": "epoch"}, "trial.metrics.step"),
    ({"storage.url": "s3://other"}, "storage.url"),
    ({"retrain.parameters": {"lr": 2}}, "retrain.parameters.lr"),
    ({"retrain": None}, "retrain"),
]

# YAML under spec.parameters, and what it means.
MEANINGS = [
    ('a: [1e-3, "1e-3", 1E+3, 1.0, -.5, 5., -0.0]', {"a": [0.001, "1e-3", 1000, 1, -0.5, 5, 0]}),
    ("a: [y, N, on, OFF, Yes, no, yEs, 'y']", {"a": [*[True, False] * 3, "yEs", "y"]}),
    ("a: [010, 08, 0o17, 0x1F, -0b11, +7, 0x]", {"a": [8, 8, 15, 31, -3, 7, "0x"]}),
    ("a: [1_000, 1_0.2_5, _1, 1__0, .1_5, ._5]", {"a": [1000, 10.25, "_1", 10, 0.15, "._5"]}),
    ("a: 1:30\nb: 2026-01-31\nc: 1.2.3", {"a": "1:30", "b": "2026-01-31", "c": "1.2.3"}),
    ("a: 2026-01-31 10:00:00\nb: =\nc: <<", {"a": "2026-01-31 10:00:00", "b": "=", "c": "<<"}),
    ("a: [1e999, inf, NaN, 1e21, 1e18]", {"a": ["1e999", "inf", "NaN", 1e21, 10**18]}),
    ("a: [9223372036854775807, 9223372036854775808]", {"a": [2**63 - 1, 2**63 + 192]}),
    ("n: 1\ny: 2\n010: 3\n0.10: 4", {"0.1": 4, "8": 3, "false": 1, "true": 2}),
    ("1e-5: 1\n1e6: 2\n3.14159265: 3\n2.0: 4", {"1e+06": 2, "1e-05": 1, "2": 4, "3.1415927": 3}),
    ("a:\nb: ~\nc: [null, {d: null}]", {"c": [None, {}]}),
    ("z: 1\na: 2\nz: 3", {"a": 2, "z": 3}),
    ("a: &x [1]\nb: *x\nc: &x 2\nd: *x", {"a": [1], "b": [1], "c": 2, "d": 2}),
    ("a: &x {k: 1}\nb: {<<: *x, k: 2}", {"a": {"k": 1}, "b": {"k": 2}}),
    ("a: &x {k: 1}\nb: {k: 2, <<: *x}", {"a": {"k": 1}, "b": {"k": 1}}),
    ("a: {<<: [{k: 1}, {k: 2, m: 3}]}\nb: {'<<': 1}", {"a": {"k": 1, "m": 3}, "b": {"<<": 1}}),
    ("a: [!!str 1, !!int '2', !!float 3, !!binary aGk=, !mine 4]", {"a": ["1", 2, 3, "hi", "4"]}),
    ("a: !!python/name:os.system ''", {"a": ""}),
    ("a: |\n  1\nb: >-\n  x\n  y\nc:\t1\t# tabs", {"a": "1\n", "b": "x y", "c": 1}),
]
# YAML under spec.parameters that kubectl refuses too, and words of the message.
UNREADABLE = [
    ("a: .nan", "spec.parameters.a: must be a finite number"),
    ("a: [-.inf]", "spec.parameters.a[0]: must be a finite number"),
    ("a: b: c", "line 13, column 9: mapping values are not allowed"),
    ("a: [1, 2", "flow sequence from line 13"),
    ("a: 1\n\tb: 2", "line 14 has a tab"),
    ("a:\xa01\nb: 2", "line 13 has a no-break space"),
    ("a: `1`", "line 13, column 8: '`' cannot start a value"),
    ("a: *nowhere", "line 13, column 8: *nowhere needs an anchor"),
    ("a: &x [*x]", "*x needs an anchor"),
    ("a: {<<: 1}", "<< takes a map"),
    ("null: 1", "a key must be text"),
    ("a: {{ .Values.a }}", "a key must be text"),
    ("a: !!int one", "not a !!int"),
    ("a: \x1b[0m", "line 13, column 8: the control character U+001B"),
]

_TEXT = with_parameters("lr: 1e-3\nnote: |\n  é 🙂")
SAVED_PARAMETERS = {"lr": 0.001, "note": "é 🙂\n"}
_OBJECT = manifest({"parameters": SAVED_PARAMETERS})
_OTHER = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}
# One experiment, as people save it.
SAVED = {
    "bom": _TEXT.encode("utf-8-sig"),
    "crlf": _TEXT.replace("\n", "\r\n").encode(),
    "no last newline": _TEXT.rstrip().encode(),
    "utf-16 from powershell": codecs.BOM_UTF16_LE + _TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + _TEXT.encode("utf-16-be"),
    "documents": f"---\n# none\n---\n{yaml.dump(_OTHER)}--- # ours\n{_TEXT}...\n---\n".encode(),
    "list": yaml.dump({"apiVersion": "v1", "kind": "List", "items": [_OTHER, _OBJECT]}).encode(),
    "json with tabs and surrogates": json.dumps(_OBJECT, indent="\t").encode(),
    "json with a bom": json.dumps(_OBJECT).encode("utf-8-sig"),
    "json stream": f"{json.dumps(_OTHER)}\n{json.dumps(_OBJECT)}".encode(),
    "flow yaml": yaml.dump(_OBJECT, default_flow_style=True).encode(),
}
