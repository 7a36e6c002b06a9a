"""Jobs and their pods, what can befall them, and the Backend through which an engine sees them."""

import asyncio
import itertools
from dataclasses import replace

from nasop.api.units import seconds
from nasop.engine.runtime import (
    STARTING,
    Backend,
    BackendError,
    Exited,
    Running,
    Waiting,
    WorkerRefused,
)

_STARTING = Waiting(reason=STARTING, message="")
_NO_NODE = Waiting(reason="Unschedulable", message="No node matches.")
_OVER_QUOTA = Waiting(reason="QuotaExceeded", message="It is full.")


class Pod:
    def __init__(self, job, instance):
        self.job, self.instance = job, instance
        self.trial = min(job.request.trials, default=None)  # the first that it was meant for
        self.trials, self.aux_task = [], None  # all that it has claimed
        self.trained = self.trained_until = 0.0  # seconds in which it trained any
        self.started = self.ended = None
        self.node = ""
        self.how = "exited"
        self.lines = []
        self.on_term = None  # a process without one dies of SIGTERM
        self.is_working = 0  # on this many trials
        self._sim = job.cluster.sim
        self._code = 137
        self._process = None
        self._news = asyncio.Event()
        self._sim.spawn(self._live())

    def print(self, line):
        self.lines.append(line.encode())
        self._news.set()

    async def news(self):
        self._news.clear()
        await self._news.wait()

    def terminate(self, how):
        self.how = how
        if self.on_term:
            self.on_term()
            self._sim.loop.call_later(
                seconds(self.job.request.settings.grace_period), self.kill, how
            )
        else:
            self.kill(how, 143)

    def kill(self, how, code=137):
        if self.ended is None:
            self.how, self._code = how, code
            if self._process:
                self._process.cancel()
            else:
                self._end()

    async def _live(self):
        cluster = self.job.cluster
        await asyncio.sleep(self._sim.rng.uniform(0.05, 0.5))
        while self.ended is None and (obstacle := cluster.obstacle_for(self)):
            if obstacle != self.job.view:
                self.job.show(self, obstacle)
            await asyncio.sleep(1)
        if self.ended is None:
            self.node, self.started = cluster.node_for(self), self._sim.now()
            self.job.show(self, Running(instance=self.instance, started=self.started))
            self._process = self._sim.spawn(self._sim.process(self))
            await asyncio.wait([self._process])
            if not self._process.cancelled():
                self._code = self._process.result() or 0
            self._end()

    def _end(self):
        self.ended, self.is_working = self._sim.now(), False
        self._news.set()
        exited = Exited(
            instance=self.instance if self.started else None,
            started=self.started or self.ended,
            ended=self.ended,
            how=self.how,
            code=self._code if self.started else None,
        )
        self.job.show(self, exited)


class Job:
    def __init__(self, cluster, request):
        self.cluster, self.request = cluster, request
        self.pods = []
        self.is_stopping = self.is_removed = self.is_suspended = False
        # Out of the engine's reach: a second pod, or one on a node that the cluster has lost.
        self.has_strays = False
        self._add_pod()

    def show(self, pod, view):
        """The newest pod speaks for the Job."""
        if pod is self.pods[-1]:
            if isinstance(view, Exited) and view.how == "disrupted" and self.is_suspended:
                view = Waiting(reason="Suspended", message="Held back.", suspended=view.ended)
            self.view = replace(view, stopping=self.is_stopping and not isinstance(view, Exited))
        if self.is_removed and all(pod.ended for pod in self.pods):
            self._disappear()
        self.cluster.announce()

    def stop(self):
        if not self.is_stopping:
            self.is_stopping, self.is_suspended = True, False
            if isinstance(self.view, Waiting) and self.view.suspended:
                now = self.view.suspended
                self.view = Exited(instance=None, started=now, ended=now, how="stopped")
            self.show(self.pods[-1], self.view)
            for pod in self.pods:
                if not pod.ended:
                    pod.terminate("stopped")

    def remove(self):
        self.is_removed = True
        self.stop()
        self.show(self.pods[-1], self.view)

    def evict(self):
        if self._is_up():
            self.pods[-1].terminate("disrupted")

    def lose_node(self):
        if self._is_up():
            self.pods[-1].kill("disrupted")

    def vanish(self, lingers=0.0):
        """No trace is left, though its process may go on for `lingers` seconds."""
        self.has_strays |= lingers > 0
        self._disappear()
        for pod in self.pods:
            self.cluster.sim.loop.call_later(lingers, pod.kill, "disrupted")
        self.cluster.announce()

    def start_twice(self):
        if self._is_up():
            self.has_strays = True
            self._add_pod()

    def suspend(self, duration):
        if self._is_up():
            self.is_suspended = True
            self.pods[-1].terminate("disrupted")
            self.cluster.sim.loop.call_later(duration, self._resume)

    def _resume(self):
        if self.is_suspended and not self.pods[-1].ended:
            self.cluster.sim.loop.call_later(1, self._resume)
        elif self.is_suspended:
            self.is_suspended = False
            if isinstance(self.view, Waiting) and self in self.cluster.jobs.values():
                self._add_pod()

    def _is_up(self):
        return not (self.is_stopping or self.is_suspended or self.pods[-1].ended)

    def _add_pod(self):
        self.pods.append(Pod(self, f"pod-{next(self.cluster.serials)}"))
        self.cluster.pods.append(self.pods[-1])
        self.show(self.pods[-1], _STARTING)

    def _disappear(self):
        if self.cluster.jobs.get(self.request.worker) is self:
            del self.cluster.jobs[self.request.worker]


class Cluster:
    def __init__(self, sim):
        self.sim = sim
        self.jobs = {}
        self.pods = []  # all that ever were
        self.backends = []
        self.serials = itertools.count()
        self.obstacle = None  # a Waiting that keeps pods from starting
        self.refusal = None  # why no Job is accepted
        self.quota = None  # of running pods
        self.nodes = [""]

    def obstacle_for(self, pod):
        return self.obstacle or self.over_quota() or (self.node_for(pod) is None and _NO_NODE)

    def node_for(self, pod):
        """The emptiest, as a scheduler would choose."""
        busy = [other.node for other in self.pods if other.started and not other.ended]
        allowed = [node for node in self.nodes if node not in pod.job.request.avoided_nodes]
        return min(allowed, key=busy.count, default=None)

    def over_quota(self):
        running = sum(bool(pod.started and not pod.ended) for pod in self.pods) if self.quota else 0
        return _OVER_QUOTA if self.quota and running >= self.quota else None

    def announce(self):
        for backend in self.backends:
            backend.on_change()


class SimulatedBackend(Backend):
    """One engine's link to the cluster. `fault` works as it does for a MemoryStore."""

    def __init__(self, cluster, fault):
        super().__init__()
        self._cluster, self._jobs, self._fault = cluster, cluster.jobs, fault
        cluster.backends.append(self)

    def observe(self):
        return {
            number: replace(_STARTING, stopping=True) if job.is_removed else job.view
            for number, job in self._jobs.items()
        }

    def node(self, worker, instance):
        pods = self._jobs[worker].pods if worker in self._jobs else []
        return next((pod.node for pod in pods if pod.instance == instance), "")

    def code_version(self, worker):
        job = self._jobs.get(worker)
        return job and (job.request.settings.image or "")

    async def start(self, request):
        if self._cluster.refusal:
            raise WorkerRefused(self._cluster.refusal)

        def create():
            if request.worker not in self._jobs:
                self._jobs[request.worker] = Job(self._cluster, request)

        await self._call(create)

    async def stop(self, worker):
        await self._call(lambda: worker in self._jobs and self._jobs[worker].stop())

    async def remove(self, worker):
        await self._call(lambda: worker in self._jobs and self._jobs[worker].remove())

    async def output(self, worker, instance):
        pod, count = next(pod for pod in self._cluster.pods if pod.instance == instance), 0
        while self._jobs.get(worker) is pod.job and not (pod.ended and count == len(pod.lines)):
            if count == len(pod.lines):
                await pod.news()
            lines = await self._call(pod.lines.__getitem__, slice(count, None))
            if lines:
                yield list(enumerate(lines, count + 1))
            count += len(lines)

    async def log(self, worker):
        job = await self._call(self._jobs.get, worker)
        return b"\n".join(job.pods[-1].lines) if job else b""

    def token(self, worker):
        return f"token-{worker}" if worker in self._jobs else None

    def checkpoint_dir(self, trial):
        return f"/checkpoints/{trial}"

    async def _call(self, function, *arguments):
        await asyncio.sleep(self._cluster.sim.delay())
        fault = self._fault()
        result = None if fault == "refused" else function(*arguments)
        if fault:
            raise BackendError("the cluster does not answer")
        return result
