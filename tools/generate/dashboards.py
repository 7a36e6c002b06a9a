"""The chart's two Grafana dashboards.

Every query aggregates, so that a new operator pod, with its new `instance`, starts no new line.
"""

import json

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.generate.panels import board, figure, graph, row, stack, variable, word

EXPERIMENT = "nasop-experiment", "nasop: experiment"
CLUSTER = "nasop-cluster", "nasop: cluster"

_ONE = 'namespace="$namespace", experiment="$experiment"'
_MANY = 'namespace=~"$namespace"'
_STATES = ("Succeeded", "Pruned", "Failed", "Paused", "Pending", "Running")
_USES = ("useful", "startup", "pruned", "lost")


def dashboards() -> dict[str, str]:
    return {"experiment.json": _text(_experiment()), "cluster.json": _text(_cluster())}


def _experiment() -> Dashboard:
    def most(metric: str, by: str = "", where: str = "") -> str:
        return f"max by ({by}) (nasop_{metric}{{{_ONE}{where}}})"

    def by_slot(title: str, about: str, metric: str):
        return graph(title, about, {"slot {{slot}}": most(f"slot_{metric}", "slot")}).span(6)

    finished = f"sum({most('trials', 'state', ', state=~`Succeeded|Pruned|Failed`')})"
    silence = f"time() - {most('last_progress_timestamp_seconds')}"
    return (
        board(*EXPERIMENT, CLUSTER)
        .with_variable(variable("namespace", "nasop_trials"))
        .with_variable(variable("experiment", 'nasop_trials{namespace="$namespace"}'))
        .with_panel(word("Phase", f"{most('experiment_phase', 'phase')} == 1", "{{phase}}"))
        .with_panel(figure("Best objective", most("best_objective")).decimals(4))
        .with_panel(figure("Trials finished", finished))
        .with_panel(figure("GPU hours", f"{most('gpu_seconds_total')} / 3600").decimals(2))
        .with_panel(figure("Time left", most("time_left_seconds"), "s").no_value("-"))
        .with_panel(figure("Since the last progress", silence, "s").no_value("-"))
        .with_row(row("The search"))
        .with_panel(
            graph("Best objective", "The best trial's score.", {"best": most("best_objective")})
        )
        .with_panel(
            stack("Trials", "By state.", {"{{state}}": most("trials", "state")}, names=_STATES)
        )
        .with_panel(stack("Failures", "By cause.", {"{{cause}}": most("failed_trials", "cause")}))
        .with_row(row("Running trials"))
        .with_panel(by_slot("Objective", "At the latest step.", "objective"))
        .with_panel(by_slot("Step", "It falls back when a new trial takes the slot.", "step"))
        .with_panel(by_slot("Steps a second", "The pace of the latest step.", "steps_per_second"))
        .with_panel(by_slot("Trial", "The number to give to `nasop logs`.", "trial"))
        .with_row(row("Cost"))
        .with_panel(_uses(f"{most('gpu_use_seconds', 'use')} / 3600"))
        .with_panel(
            graph(
                "Budget left",
                "The search ends when any reaches zero.",
                {"{{budget}}": most("budget_left_ratio", "budget")},
                "percentunit",
            )
            .min(0)
            .max(1)
        )
        .with_panel(_waiting(_ONE))
        .with_row(row("The operator"))
        .with_panel(_queue_wait(_ONE))
        .with_panel(_operations(_ONE))
        .with_panel(graph("Store", "0 while it fails.", {"up": most("store_up")}).min(0).max(1))
    )


def _cluster() -> Dashboard:
    def total(metric: str, by: str = "", where: str = "") -> str:
        return f"sum by ({by}) (nasop_{metric}{{{_MANY}{where}}})"

    def gpus(by: str) -> str:
        return f"sum by ({by}) (rate(nasop_gpu_seconds_total{{{_MANY}}}[$__rate_interval]))"

    def hours(by: str) -> str:
        return f"sum by ({by}) (increase(nasop_gpu_seconds_total{{{_MANY}}}[$__range])) / 3600"

    def operator(expression: str) -> str:
        named = "on (job, instance) group_left (operator) nasop_operator_info"
        return f"max by (operator) ({expression} * {named})"

    each, both = "{{namespace}}/{{experiment}}", "namespace, experiment"
    useful = total("gpu_use_seconds", where=', use="useful"')
    variables = (
        "var-namespace=${__field.labels.namespace}&var-experiment=${__field.labels.experiment}"
    )
    link = DashboardLink("Open this experiment").url(f"/d/{EXPERIMENT[0]}?{variables}")
    namespaces = variable("namespace", "nasop_trials").multi(True).include_all(True).all_value(".+")
    phases = {"{{phase}}": total("experiment_phase", "phase")}
    silence = f"time() - max by ({both}) (nasop_last_progress_timestamp_seconds{{{_MANY}}})"
    is_going = f'nasop_experiment_phase{{{_MANY}, phase=~"Pending|Running"}} == 1'
    return (
        board(*CLUSTER, EXPERIMENT)
        .with_variable(namespaces)
        .with_panel(
            figure("Experiments running", total("experiment_phase", where=', phase="Running"'))
        )
        .with_panel(figure("Trials running", total("trials", where=', state="Running"')))
        .with_panel(figure("Trials waiting", total("waiting_trials")))
        .with_panel(figure("GPUs in use", gpus("")).decimals(1))
        .with_panel(figure("GPU hours in this period", hours("")).decimals(1))
        .with_panel(
            figure(
                "Useful share",
                f"{useful} / clamp_min({total('gpu_use_seconds')}, 1)",
                "percentunit",
            )
        )
        .with_row(row("Cost"))
        .with_panel(stack("GPUs in use", "By experiment.", {each: gpus(both)}).data_links([link]))
        .with_panel(
            figure("GPU hours by namespace", hours("namespace"), legend="{{namespace}}")
            .decimals(1)
            .span(8)
            .height(8)
        )
        .with_panel(_uses(f"{total('gpu_use_seconds', 'use')} / 3600"))
        .with_row(row("Experiments"))
        .with_panel(
            stack("Experiments", "By phase.", phases, names=("Running", "Failed", "Succeeded"))
        )
        .with_panel(
            graph(
                "Since the last progress",
                "Of experiments that should be running. A line that keeps rising is stuck.",
                {each: f"topk(10, {silence} and on ({both}) {is_going})"},
                "s",
            ).data_links([link])
        )
        .with_panel(stack("Failures", "By cause.", {"{{cause}}": total("failed_trials", "cause")}))
        .with_panel(_waiting(_MANY))
        .with_panel(_queue_wait(_MANY))
        .with_panel(
            graph(
                "Stores",
                "Experiments whose store fails.",
                {"failing": f"sum(1 - nasop_store_up{{{_MANY}}})"},
            )
        )
        .with_row(row("The operator"))
        .with_panel(_operations(_MANY))
        .with_panel(
            graph(
                "CPU",
                "It can use one core.",
                {"{{operator}}": operator("rate(process_cpu_seconds_total[$__rate_interval])")},
                "percentunit",
            )
        )
        .with_panel(
            graph(
                "Memory",
                "Resident.",
                {"{{operator}}": operator("process_resident_memory_bytes")},
                "bytes",
            )
        )
    )


def _uses(expression: str):
    about = "A running trial counts as useful until it is pruned or fails."
    return stack("GPU hours by use", about, {"{{use}}": expression}, names=_USES)


def _waiting(where: str):
    about = "`kubectl describe nasx` says what for."
    return graph("Trials waiting", about, {"waiting": f"sum(nasop_waiting_trials{{{where}}})"}).min(
        0
    )


def _queue_wait(where: str):
    total, count = (
        f"sum(increase(nasop_queue_wait_seconds_{part}{{{where}}}[30m]))"
        for part in ("sum", "count")
    )
    about = "From a trial's Job being made to its process running, over the last half hour."
    return graph("Queue wait", about, {"mean": f"{total} / clamp_min({count}, 1)"}, "s").min(0)


def _operations(where: str):
    buckets = f"sum by (operation, le) (rate(nasop_operation_seconds_bucket{{{where}}}[5m]))"
    about = "The 90th percentile of a suggestion, a pass of the loop and a write to the journal."
    return graph("Time taken", about, {"{{operation}}": f"histogram_quantile(0.9, {buckets})"}, "s")


def _text(built: Dashboard) -> str:
    document = json.loads(JSONEncoder().encode(built.build()))
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = number
    for each in document["templating"]["list"]:  # the SDK adds what only an interval may have
        for key in "auto", "auto_count", "auto_min":
            each.pop(key, None)
    return json.dumps(document, indent=1, sort_keys=True).replace(" by () (", "(") + "\n"
