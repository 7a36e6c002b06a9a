"""One run, its engines and its surroundings. Time passes only inside the `run_` methods."""

import asyncio
import json
import random
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

from nasop.api.spec import Spec
from nasop.backends.replay.clock import Stuck, VirtualLoop
from nasop.controller.settings import Sharing
from nasop.controller.sharing.allocator import Allocator, Member
from nasop.controller.sharing.usage import Usage
from nasop.engine.decide import DesiredState
from nasop.engine.observe import Demand
from nasop.engine.reconcile import Run
from nasop.engine.runtime import Exited, trial_tag
from nasop.engine.state import Outdated, read_state
from nasop.engine.workers import read_output, read_report
from nasop.protocol import Claim, Output, Report, StoreAddress, TaskResult, encode
from nasop.store import StoreError, layout
from nasop.store.journal import Journal, JournalError
from nasop.store.requests import Request, add_request
from tests.simulation.cluster import Cluster, SimulatedBackend
from tests.simulation.launcher import LauncherWorker
from tests.simulation.specs import SCORE, TABLE_INFO
from tests.simulation.store import MemoryStore
from tests.simulation.workers import BuiltInWorker, Unreachable, printing_program

START = 1_800_000_000.0
REQUEST_TIMEOUT = 5.0
# More turns of the loop than this within one virtual second are a busy loop.
MAX_TURNS_A_SECOND = 20_000
_READERS = {Report: read_report, Output: read_output}


def rising(trial, step):
    return {SCORE: step / 10 + trial / 100}


def find(assignment):
    """What the auxiliary tasks come back with."""
    if assignment.kind == "evaluate":
        return TaskResult(result={"test_accuracy": assignment.tasks[0].trial / 100})
    return TaskResult(result=TABLE_INFO)


def _without_threads(_count):
    return nullcontext(SimpleNamespace(map=map))


class Engine:
    """One operator process."""

    def __init__(self, sim):
        self.is_dead = False
        self.passes = 0
        self._sim = sim
        root = MemoryStore(sim.objects, lambda: "refused" if self.is_dead else sim.store_fault())
        backend = SimulatedBackend(sim.cluster, lambda: sim.fault(sim.backend_errors))
        self.allocator = Allocator(sim.sharing)
        self.allocator.usage, self.allocator.quotas = sim.usage, sim.quotas
        self.rival = Member(namespace="default", run="rival", gpus_in_pods=lambda: 0)
        own = Member(namespace="default", run="own", gpus_in_pods=lambda: sim.gpus_in_pods)
        for member in own, self.rival:
            self.allocator.join(member)
        self.allocator.ask(self.rival, sim.rivals_demand)
        share = partial(self.allocator.ask, own)
        self.run = Run(root, sim.address, backend, sim.desired, clock=sim.now, ask_share=share)
        own.wake = self.run.wake
        self.run.on_pass = self._on_pass
        self._note, self.run._background._note = self.run._background._note, self._on_error
        self._task = sim.spawn(self.run.drive())

    def kill(self):
        self.is_dead = True
        self._task.cancel()
        self._sim.engines.remove(self)
        self._sim.cluster.backends.remove(self.run.backend)

    def _on_error(self, key, error):
        """The next pass forgets the error of a task that is no longer wanted."""
        self._note(key, error)
        if self.run._background.troubles[key].reason == "InternalError":
            self._sim.internal_errors.append(error)

    def _on_pass(self):
        self.passes += 1
        for trouble in self.run._background.troubles.values():
            assert trouble.reason != "InternalError", trouble.message


class Simulation:
    """`metrics(trial, step)` is what a step yields; the built-in worker also takes an Ending.

    `program(sim, pod)` runs in each pod of a spec without a model, and returns the exit status.
    """

    def __init__(
        self, spec, metrics=rising, *, program=printing_program, step_seconds=1.0, seed=0, cap=None
    ):
        self.rng = random.Random(seed)
        self.loop = VirtualLoop(self.delay)
        self.objects = {}
        self.address = StoreAddress(url="memory://store", run="default/test/1")
        self.root = MemoryStore(self.objects)  # these two never fail
        self.store = self.root.child(self.address.run)
        self.cluster = Cluster(self)
        self.desired = DesiredState(spec=spec, owner="owner", generation=1)
        self.engines = []
        self.sharing, self.rivals_demand = Sharing(gpus=cap), Demand()
        self.usage, self.quotas = Usage(), {}  # which the cluster keeps for all engines

        self.metrics, self.program, self.step_seconds = metrics, program, step_seconds
        self.steps = spec.training["epochs"] if spec.model else 3
        self.startup_seconds = 0.0
        self.has_headings = False  # a line before each of a program's steps, which belongs to it
        self.dataset = "digest"
        self.before_restore = lambda task: None
        self.task_result = find
        self.between_trials = lambda pod: asyncio.sleep(0)  # of a warm worker
        # The share of calls that go wrong.
        self.store_errors = self.backend_errors = self.network_errors = 0.0
        self.has_hiccups = True
        self.is_store_down = self.is_network_down = False
        self.broken_nodes = {}  # what a trial says as it fails there

        self.worked = Counter()  # seconds, by trial
        self.most_at_once = 0
        self.unstored = {}  # by trial and attempt: updates that the store refused too
        self.completed = set()  # programs' trials and attempts, whose exit the engine or store took
        self.handed_over = {}  # by trial: the last attempt and step that the engine or store took
        # Programs that resumed past the journal's last step: whether its line never left the pod.
        self.resumed_unheard = {}
        self.has_late_claim = False  # of a pod that had ended, which can displace its successor
        self.internal_errors = []
        self._errors = []
        self._tasks = set()

    def __enter__(self):
        # The journal's reading threads would make the order of faults a matter of chance.
        self._patch = mock.patch("nasop.store.journal.ThreadPoolExecutor", _without_threads)
        self._patch.start()
        self.start_engine()
        return self

    def __exit__(self, *_):
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks))
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()
        self._patch.stop()

    # What a user or an accident does.

    def start_engine(self):
        self.engines.append(Engine(self))

    def kill_engines(self):
        for engine in list(self.engines):
            engine.kill()

    def restart(self, after=0.0):
        self.kill_engines()
        self.run_for(after)
        self.start_engine()

    def want(self, **changes):
        self.desired = replace(self.desired, **changes)
        for engine in self.engines:
            engine.run.want(self.desired)

    def edit(self, **fields):
        """A map is merged into the field's present value."""
        old = self.desired.spec.to_json()
        new = {k: old.get(k, {}) | v if isinstance(v, dict) else v for k, v in fields.items()}
        self.want(spec=Spec.model_validate(old | new), generation=self.desired.generation + 1)

    def ask(self, **request):
        """As `nasop add` and `nasop retry` do on a cluster."""
        self.want(requests=add_request(self.store, Request(**request), 0))

    def compete(self, gpus):
        """Another experiment, of a higher priority, wants so many of the capped GPUs."""
        self.rivals_demand = Demand(workers=(1,) * gpus, priority=1)
        for engine in self.engines:
            engine.allocator.ask(engine.rival, self.rivals_demand)

    def go_on(self, within=3600.0):
        """To the end that follows the latest edit and request."""
        while ((status := self.run_to_end(within)).requests or 0) < self.desired.requests:
            self.run_for(0.1)
        return status

    @property
    def is_steered(self):
        return self.desired.requests > 0 or self.desired.generation > 1

    # Letting time pass.

    def run_until(self, condition, within=3600.0):
        deadline = self.loop.time() + within
        second, turns = self.loop.time(), self.loop.turns
        alarm = self.loop.call_at(deadline, lambda: None)

        def is_done():
            nonlocal second, turns
            if self._errors:
                raise self._errors.pop(0)
            if condition():
                return True
            if self.loop.time() >= deadline:
                raise Stuck(f"not within {within} s: {self.engines and self.status}")
            if self.loop.time() > second + 1:
                second, turns = self.loop.time(), self.loop.turns
            if self.loop.turns > turns + MAX_TURNS_A_SECOND:
                raise Stuck("a busy loop")
            return False

        self.loop.run_until(is_done)
        alarm.cancel()

    def run_for(self, seconds):
        rung = []
        self.loop.call_later(seconds, rung.append, True)
        self.run_until(lambda: rung, within=seconds + 1)

    def run_turns(self, count):
        """Stops between any two awaits, or after a second if less than that happens."""
        last, rung = self.loop.turns + count, []
        self.loop.call_later(1, rung.append, True)
        self.run_until(lambda: rung or self.loop.turns >= last)

    def run_to_step(self, trial, step):
        def is_there():
            trials = self.run.state_store.state.trials if self.run.state_store.exists else []
            return len(trials) > trial and trials[trial].furthest_step >= step

        self.run_until(is_there)

    def run_to_end(self, within=3600.0):
        """The status, once it says Succeeded, Failed or Stopped."""
        engine, status = self.engines[-1], None
        passes = engine.passes

        def has_ended():
            nonlocal passes, status
            if passes == engine.passes:
                return False
            passes = engine.passes
            idle = all(isinstance(job.view, Exited) for job in self.cluster.jobs.values())
            status = engine.run.status() if idle else None
            return status and status.phase in ("Succeeded", "Failed", "Stopped")

        self.loop.call_soon(engine.run.backend.on_change)
        self.run_until(has_ended, within)
        return status

    # What there is to see.

    @property
    def run(self):
        return self.engines[-1].run

    @property
    def status(self):
        return self.run.status()

    @property
    def state(self):
        """As the store has it."""
        return read_state(Journal(self.store))

    def replay(self):
        """The state from the batches alone."""
        batches = {key: self.store.get(key) for key in self.store.keys(layout.JOURNAL)}
        return read_state(Journal(MemoryStore(batches)))

    @property
    def trials(self):
        return self.state.trials

    def rows(self, trial):
        """The trial's metrics.jsonl."""
        folder = layout.records_folder(trial_tag(trial.number, trial.decisions, trial.value_format))
        return list(map(json.loads, self.store.get(f"{folder}/metrics.jsonl").splitlines()))

    @property
    def job(self):
        """The oldest."""
        return next(iter(self.cluster.jobs.values()))

    @property
    def live_pods(self):
        return [pod for pod in self.cluster.pods if pod.ended is None]

    @property
    def gpus_in_pods(self):
        return sum(pod.job.request.gpus for pod in self.live_pods if not pod.job.has_strays)

    @property
    def gpu_seconds_held(self):
        pods = [pod for pod in self.cluster.pods if pod.started]
        return sum(((pod.ended or self.now()) - pod.started) * pod.job.request.gpus for pod in pods)

    # For the simulated parts.

    def now(self):
        return START + self.loop.time()

    def delay(self):
        """Now and then long enough for other calls to overtake."""
        share = self.rng.random()
        return share * (0.5 if share > 0.97 and self.has_hiccups else 0.01)

    def fault(self, rate):
        if rate and self.rng.random() < rate:
            return self.rng.choice(["refused", "unanswered"])
        return None

    def store_fault(self):
        return "refused" if self.is_store_down else self.fault(self.store_errors)

    def connect(self):
        return MemoryStore(self.objects, self.store_fault)

    def spawn(self, coroutine):
        """An error in the task fails the simulation."""
        task = self.loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def process(self, pod):
        if pod.job.request.launch.module:
            return await BuiltInWorker(self, pod).run()
        if pod.job.request.launch.launcher and self.program is printing_program:
            return await LauncherWorker(self, pod).run()
        return await self.program(self, pod)

    async def work(self, pod, seconds, trial=None):
        busy = {p.job for p in self.cluster.pods if p.is_working and not p.job.has_strays}
        self.most_at_once = max(self.most_at_once, len(busy))
        await asyncio.sleep(seconds)
        self.worked[pod.trial if trial is None else trial] += 0 if pod.job.has_strays else seconds
        pod.trained += min(seconds, self.now() - pod.trained_until)
        pod.trained_until = self.now()

    async def post(self, pod, message):
        """A message to any of the engines. It may be lost, or come twice and late."""
        fault = self.fault(self.network_errors)
        if fault:
            self.spawn(self._deliver(pod, message, after=self.rng.uniform(0, 8)))
        if fault != "refused" and not self.is_network_down:
            delivery = self.spawn(self._deliver(pod, message, after=self.delay()))
            await asyncio.wait([delivery], timeout=REQUEST_TIMEOUT)
            if not fault and delivery.done() and delivery.result() is not Unreachable:
                return delivery.result()
        raise Unreachable

    async def _deliver(self, pod, message, after):
        await asyncio.sleep(after)
        worker, is_replaced = pod.job.request.worker, pod.ended and pod is not pod.job.pods[-1]
        engine = self.rng.choice(self.engines) if self.engines else None
        if engine and engine.run.is_open:
            service = engine.run.service
            if service.has_ended(worker) or engine.run.backend.token(worker):
                with suppress(Outdated, StoreError, JournalError):
                    calls = {
                        Claim: service.claim,
                        Report: service.report,
                        Output: service.take_output,
                        TaskResult: service.take_result,
                    }
                    if read := _READERS.get(type(message)):
                        message = read(encode(message))
                    answer = await calls[type(message)](worker, message)
                    self.has_late_claim |= bool(is_replaced and type(message) is Claim and answer)
                    return Unreachable if engine.is_dead else answer
        return Unreachable

    def _reap(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._errors.append(task.exception())
