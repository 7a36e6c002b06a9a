"""How the operator scales: `python -m benchmarks.scale [SCENARIO ...]`.

It runs against a real API server and real S3, under the chart's RBAC. Stand-ins take the place of
the kubelet and the pods, so the figures are the operator's own. docs/scale.md has the last results.
"""

import argparse
import asyncio
import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.experiments import digits, status_of, until_status
from tests.testbed.control_plane import ControlPlane
from tests.testbed.kube import Kube
from tests.testbed.operator import SECRET, Operator, create_secret
from tests.testbed.s3 import S3Server
from tests.testbed.stand_ins import StandIns
from tests.testbed.tools import ROOT

PARALLEL = 200
WARM_WORKERS = 64
ASHA = {"algorithm": "asha", "maxSteps": 3}


def show(measure, value):
    print(f"{measure:<58}{value}", flush=True)


def search(name, trials, parallel, **spec):
    made = digits(name, trials=trials, parallel=parallel, **spec)
    made["spec"]["training"]["optimizer"] = {"name": "Adam", "lr": {"logUniform": [1e-4, 1e-1]}}
    return made


def await_idle(operator):
    """So that work which it has put off is counted too. It returns when that ended."""
    while True:
        before, since = cpu_seconds(operator), time.monotonic()
        time.sleep(2)
        if cpu_seconds(operator) - before < 0.1:
            return since


def await_count(growing, count, operator):
    while len(growing) < count:
        if operator.process.poll() is not None:
            sys.exit(operator.log())
        time.sleep(0.01)


def cpu_seconds(operator):
    fields = Path(f"/proc/{operator.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(operator):
    status = Path(f"/proc/{operator.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def refill_delays(workers, parallel):
    """The nth trial to end frees the slot of the nth Job after the first `parallel`."""
    ends = sorted(worker.last_report for worker in workers if worker.last_report)
    starts = sorted(worker.created for worker in workers)[parallel:]
    return [start - end for end, start in zip(ends, starts, strict=False)]


def long(kube, operator, options):
    """One long search. Trials last so long that, without delays, `--rate` would end each second."""
    trials, length, resting = options.trials, PARALLEL / options.rate, asyncio.Event()

    async def train(worker):
        # The first trials end one after the other, as they soon would in a real search.
        await asyncio.sleep(length * (1 + worker.trial / PARALLEL * (worker.trial < PARALLEL)))
        if worker.trial == trials:
            await resting.wait()

    with StandIns(kube, train) as workers:
        # One more, which never ends and so keeps the run open for the restart.
        kube.apply(search("long", trials + 1, PARALLEL))
        await_count(workers.all, trials + 1, operator)
        until_status(kube, "long", lambda s: s["trials"]["succeeded"] == trials, "all to end")
        kube.until(lambda: len(kube.items("jobs")) == 1, "the Jobs to go")

        ends = sorted(worker.last_report for worker in workers.all if worker.last_report)
        part = min(1000, trials // 4)
        first, last = ends[part] - ends[0], ends[-1] - ends[-1 - part]
        delays = statistics.quantiles(refill_delays(workers.all, PARALLEL), n=100)
        show("last report to next Job: median, p99", f"{delays[49]:.3f} s, {delays[98]:.3f} s")
        show(
            f"trials a second, of {options.rate:g} offered", f"{trials / (ends[-1] - ends[0]):.1f}"
        )
        show(f"time of the last {part} trials to that of the first", f"{last / first:.2f}")
        show("operator's CPU a trial", f"{cpu_seconds(operator) / trials * 1000:.1f} ms")
        show("operator's peak memory", f"{peak_megabytes(operator):.0f} MB")
        show("status", f"{len(json.dumps(status_of(kube, 'long')))} bytes")
        show("API writes a trial", f"{options.tally.stat().st_size / trials:.2f}")
        time.sleep(5)
        writes = options.tally.stat().st_size
        time.sleep(30)
        show("API writes in 30 idle seconds", f"{options.tally.stat().st_size - writes:.0f}")

        operator.kill()
        kube.patch("nasx", "long", {"spec": {"budget": {"trials": trials + 2}}})
        started = time.monotonic()
        operator.start()
        await_count(workers.all, trials + 2, operator)
        show("restart to the next Job", f"{workers.all[-1].created - started:.1f} s")
        show("operator's peak memory after it", f"{peak_megabytes(operator):.0f} MB")


def warm(kube, operator, options):
    """One long search with ASHA on warm workers, which are as quick as the operator lets them."""
    trials, assigned = options.warm_trials, []

    async def train(worker):
        assigned.append(time.monotonic())
        if worker.trial == trials:  # it never ends, and so keeps the run open for the restart
            await asyncio.Event().wait()

    def cpu_a_trial():
        return (cpu_seconds(operator) - earlier) / trials * 1000

    with StandIns(kube, train, steps=ASHA["maxSteps"]):
        earlier = cpu_seconds(operator)
        kube.apply(search("warm", trials + 1, WARM_WORKERS, trial={"reuse": True}, scheduler=ASHA))
        await_count(assigned, trials + 1, operator)
        until_status(kube, "warm", lambda s: s["trials"]["running"] == 1, "all to end")
        part = min(1000, trials // 4)
        first, last = assigned[part] - assigned[0], assigned[-1] - assigned[-1 - part]
        show("trials a second, on warm workers", f"{trials / (assigned[-1] - assigned[0]):.1f}")
        show("operator's CPU a trial until then", f"{cpu_a_trial():.1f} ms")
        show(f"time of the last {part} trials to that of the first", f"{last / first:.2f}")
        show("operator's peak memory", f"{peak_megabytes(operator):.0f} MB")

        earlier -= cpu_seconds(operator)
        operator.kill()
        kube.patch("nasx", "warm", {"spec": {"budget": {"trials": trials + 2}}})
        started = time.monotonic()
        operator.start()
        await_count(assigned, trials + 2, operator)
        show("restart to the next trial", f"{assigned[-1] - started:.1f} s")
        show("operator's peak memory after it", f"{peak_megabytes(operator):.0f} MB")

        files = await_idle(operator) - assigned[0]
        show("trials a second, until their files are written", f"{trials / files:.1f}")
        show("operator's CPU a trial, with files and restart", f"{cpu_a_trial():.1f} ms")


def refill(kube, operator, options):
    """Warm workers whose trials last so long that 50 end each second."""
    delays, length = [], PARALLEL / 50

    async def train(worker):
        if worker.last_report:
            delays.append(time.monotonic() - worker.last_report)
        await asyncio.sleep(length * (1 + worker.trial / PARALLEL * (worker.trial < PARALLEL)))

    with StandIns(kube, train):
        kube.apply(search("refill", 10**6, PARALLEL, trial={"reuse": True}))
        await_count(delays, 3 * PARALLEL, operator)  # by when all Jobs have long started
        started = time.monotonic()
        await_count(delays, 3 * PARALLEL + 2000, operator)
        show("trials a second, of 50 offered", f"{2000 / (time.monotonic() - started):.1f}")
        found = statistics.quantiles(delays[3 * PARALLEL :], n=100)
        show("last report to next assignment: median, p99", f"{found[49]:.3f} s, {found[98]:.3f} s")


def takeover(kube, operator, options):
    """The leader of two replicas is killed."""
    with StandIns(kube, lambda _: asyncio.sleep(1)) as workers, options.replica() as standby:
        kube.apply(search("takeover", 1000, 10))
        await_count(workers.all, 50, operator)
        operator.kill()
        killed = time.monotonic()
        kube.until(lambda: "Watching" in standby.log(), "the standby to lead")
        kube.patch("nasx", "takeover", {"spec": {"budget": {"parallel": 11}}})
        await_count(workers.all, len(workers.all) + 1, standby)
        show("the leader's death to the next Job", f"{workers.all[-1].created - killed:.1f} s")


def stop(kube, operator, options):
    """Each kind of flag, on as many running trials."""
    with StandIns(kube, lambda _: asyncio.sleep(3600)) as workers:
        kube.apply(search("stop", PARALLEL, PARALLEL))
        run_file = f"{kube.namespace}/stop/1/.env.json"
        flags = {
            "spec.stop": lambda on: kube.patch("nasx", "stop", {"spec": {"stop": on}}),
            "the stop file": lambda on: options.bucket.write(
                run_file, json.dumps({"stop": on}).encode()
            ),
        }
        for name, switch in flags.items():
            until_status(kube, "stop", lambda s: s["trials"]["running"] == PARALLEL, "all to run")
            time.sleep(5)
            started = time.monotonic()
            switch(True)
            kube.wait_for_phase("stop", "Stopped")
            kube.until(lambda: all(each.deleted for each in workers.all), "the watch to catch up")
            took = max(worker.deleted for worker in workers.all) - started
            show(f"{name} to {PARALLEL} Jobs deleted", f"{took:.1f} s")
            switch(False)


def many(kube, operator, options):
    """100 experiments of two slots, with and without a slow searcher in one of them."""
    length, slots = 20.0, 2

    async def train(worker):
        await asyncio.sleep(length * (0.5 + hash(worker.job["metadata"]["uid"]) % 1000 / 1000))

    def measure(label):
        start = time.monotonic()
        time.sleep(60)
        end, used = time.monotonic(), 0.0
        others = [worker for worker in workers.all if worker.experiment != "slow"]
        for worker in others:
            used += max(0, min(worker.last_report or end, end) - max(worker.created, start))
        show(
            f"slots of 99 experiments filled, {label}", f"{used / (99 * slots * (end - start)):.1%}"
        )

    with StandIns(kube, train) as workers:
        items = [search(f"quick-{number}", 1000, slots) for number in range(99)]
        kube.apply({"apiVersion": "v1", "kind": "List", "items": items})
        await_count(workers.all, 99 * slots * 2, operator)
        measure("alone")
        kube.apply(search("slow", 1000, slots, search={"algorithm": "slow"}))
        measure("beside the slow one")
        show("Jobs of the slow one meanwhile", sum(w.experiment == "slow" for w in workers.all))
        show("operator's peak memory", f"{peak_megabytes(operator):.0f} MB")


SCENARIOS = {each.__name__: each for each in (warm, refill, long, takeover, stop, many)}


@contextlib.contextmanager
def setting(options, replicas):
    """Fresh servers for each scenario, so that none pays for what another left."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nasop-scale-")))
        plane = stack.enter_context(
            ControlPlane(folder / "api", controller_qps=1000, scheduler=False)
        )
        options.bucket = bucket = stack.enter_context(S3Server(folder / "s3")).new_bucket()
        plane.apply(ROOT / "crds/nasexperiments.yaml")
        plane.until(lambda: plane.succeeds("get", "nasexperiments"), "the CRD to be served")
        kube, options.tally = Kube(plane.kubeconfig), folder / "tally"
        create_secret(kube, bucket)
        storage = {"url": bucket.url, "endpoint": bucket.endpoint, "secretName": SECRET}
        command = [
            *options.wrap.split(),
            sys.executable,
            ROOT / "benchmarks/instrumented.py",
            options.tally,
        ]
        values = {"storage": storage, "operator": {"replicas": replicas}}
        options.replica = lambda: Operator(kube, folder, values, command=command)
        yield kube, stack.enter_context(options.replica())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--warm-trials", type=int, default=100_000)
    parser.add_argument("--rate", type=float, default=22, help="trials a second to offer")
    parser.add_argument("--wrap", default="", help="a profiler to run the operator under")
    options = parser.parse_args()
    for name in options.scenarios or SCENARIOS:
        with setting(options, replicas=1 + (name == "takeover")) as (kube, operator):
            SCENARIOS[name](kube, operator, options)


if __name__ == "__main__":
    main()
