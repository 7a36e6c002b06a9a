"""What runs in a pod: the built-in worker's side of the protocol, or a program that prints."""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace

from nasop.network.genotypes import supernet_space
from nasop.protocol import EXIT_INTERRUPTED, Cause, Claim, Ending, Report, Update, encode
from nasop.search.policy import CONTROLLER_FILE, Uniform
from nasop.store import StoreError, layout
from nasop.store.manifests import DamagedCheckpoint
from nasop.store.stopfile import read_stop_file
from tests.simulation.checkpoints import load_checkpoint, save_checkpoint

BATCHES = 2  # in a step
HEARTBEAT = 3.0
PATIENCE = 300.0
IDLE_PATIENCE = 30.0


class Unreachable(Exception):
    """The engine did not answer, which does not mean that it did not hear."""


async def printing_program(sim, pod):
    return await print_steps(sim, pod, pod.trial, pod.print)


async def print_steps(sim, pod, trial, say, saver=None):
    """Without a saver, each attempt starts anew. Returns the exit status."""
    pod.is_working += 1
    try:
        for step in range(saver.step + 1 if saver else 1, sim.steps + 1):
            if sim.has_headings:
                say(f"lr={step}")
            await sim.work(pod, sim.step_seconds, trial)
            if fault := sim.broken_nodes.get(pod.node):
                say(fault)
                return 1
            metrics = sim.metrics(trial, step) | ({"epoch": step} if saver else {})
            say(" ".join(f"{k}={v}" for k, v in metrics.items()))
            if saver:
                saver.save(step)
    finally:
        pod.is_working = max(0, pod.is_working - 1)  # the pod may have ended first
    return 0


async def wait_for(event, seconds):
    """Until it is next set, or they have passed."""
    event.clear()
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    await event.wait()
    timer.cancel()


class BuiltInWorker:
    """Follows nasop_trial.worker, with tasks for its threads and sleep for its training."""

    def __init__(self, sim, pod):
        self.sim, self.pod = sim, pod
        self.is_terminated = False
        self._since = pod.started
        self._attempts = []
        pod.on_term = self._on_term

    def age(self):
        return self.sim.now() - self._since

    async def run(self):
        try:
            assignment = await self._claim(PATIENCE)
            while assignment and assignment.tasks and assignment.kind not in ("evaluate", "time"):
                self.pod.trials += [task.trial for task in assignment.tasks]
                self._attempts = [_Attempt(self, assignment, task) for task in assignment.tasks]
                statuses = await asyncio.gather(*(attempt.run() for attempt in self._attempts))
                if not (assignment.reuse and all(each.can_go_on for each in self._attempts)):
                    return max(statuses)
                self._since = self.sim.now()
                await self.sim.between_trials(self.pod)
                assignment = await self._claim(IDLE_PATIENCE)
            if assignment:
                await self._run_task(assignment)
        except Unreachable:
            return EXIT_INTERRUPTED
        return 0

    def _on_term(self):
        self.is_terminated = True
        for attempt in self._attempts:
            attempt.answered.set()

    async def _claim(self, patience):
        def claim():
            return Claim(instance=self.pod.instance, age=self.age())

        while (assignment := await self._insist(claim, patience)) and assignment.kind == "wait":
            if patience == IDLE_PATIENCE and self.age() > patience:
                return None
        return assignment

    async def _run_task(self, assignment):
        self.pod.aux_task = assignment.kind
        done = self.sim.now() + self.sim.step_seconds
        while self.sim.now() < done and not self.is_terminated:
            await asyncio.sleep(self.sim.step_seconds / 10)
        await self._insist(lambda: self.sim.task_result(assignment), PATIENCE)

    async def _insist(self, message, patience):
        delay, deadline = 0.1, self.sim.now() + patience
        while not self.is_terminated and self.sim.now() < deadline:
            with suppress(Unreachable):
                return await self.sim.post(self.pod, message())
            await asyncio.sleep(delay := min(2 * delay, 5))
        raise Unreachable


class _Attempt:
    def __init__(self, worker, assignment, task):
        self._worker, self._assignment, self._task = worker, assignment, task
        self._sim, self._pod = worker.sim, worker.pod
        self._root = self._sim.connect()
        self._store = self._root.child(self._sim.address.run)
        self._halt = None  # "pause" or "stop"
        self._is_cut_off = self._is_ending_safe = self.can_go_on = False
        self._sequence = self._progress = 0
        self._to_send, self.answered = asyncio.Event(), asyncio.Event()
        self._pending = Report(trial=task.trial, attempt=task.attempt)
        self._allow(assignment.allowance)

    async def run(self):
        talker = self._sim.spawn(self._talk())
        try:
            self._pod.is_working += 1
            ending = await self._train(self._assignment.checkpoint_interval)
            self._pod.is_working -= 1
            await self._finish(self._with_log(ending))
        finally:
            talker.cancel()
        if ending.result == "interrupted":
            return 0 if self._halt == "stop" else EXIT_INTERRUPTED
        return int(ending.result == "failed")

    def _with_log(self, ending):
        is_shared = self._assignment.reuse or len(self._assignment.tasks) > 1
        is_clean = ending.cause in (None, Cause.DIVERGED) and not self._worker.is_terminated
        if is_shared and is_clean:
            with suppress(StoreError):
                self._store.put(layout.log_key(self._task.trial, self._task.attempt), b"Done.")
                return replace(ending, log="")
        return ending

    def _halted(self):
        if self._worker.is_terminated or self._sim.now() >= self._deadline:
            self._halt = self._halt or "pause"
        return self._halt

    def _allow(self, allowance):
        self._deadline = math.inf if allowance is None else self._sim.now() + allowance

    async def _train(self, interval):
        sim, task = self._sim, self._task
        steps = (
            sim.steps if self._assignment.stage != "retrain" else task.config["training"]["epochs"]
        )
        steps = 1 if self._assignment.kind == "score" else steps
        last = min(steps, task.step_limit or steps) * BATCHES
        done = saved = await self._restore()
        if done < last:
            if sim.startup_seconds:
                await asyncio.sleep(sim.startup_seconds)
            self._pending = replace(self._pending, startup=self._worker.age())
            await self._send(dataset=sim.dataset)
        due = sim.now() + interval
        while done < last:
            halt = self._halted()
            if done > saved and (halt == "pause" if halt else sim.now() >= due):
                await self._save(saved := done, {})
                due = sim.now() + interval
            if self._halted():
                return Ending(result="interrupted")
            await sim.work(self._pod, sim.step_seconds / BATCHES, task.trial)
            if fault := sim.broken_nodes.get(self._pod.node):
                return Ending(result="failed", cause=Cause.CRASHED, message=fault)
            done, self._progress = done + 1, self._progress + 1
            if done % BATCHES == 0:
                metrics = sim.metrics(task.trial, done // BATCHES)
                if isinstance(metrics, Ending):
                    return metrics
                await self._save(saved := done, metrics)
                due = sim.now() + interval
        return Ending(result="completed")

    async def _restore(self):
        self._sim.before_restore(self._task)
        if (start := self._task.start) and not start.run and not self._task.checkpoints:
            await self._insist(load_checkpoint, start.checkpoint)  # it must not have been swept
        for folder in self._task.checkpoints:
            with suppress(DamagedCheckpoint):
                return int((await self._insist(load_checkpoint, folder))["batches"])
        return 0

    async def _save(self, batches, metrics):
        self._sequence += 1
        folder = layout.checkpoint_folder(self._task.trial, self._task.attempt, self._sequence)
        files = {"batches": b"%d" % batches}
        if cells := supernet_space(self._task.config["model"]):
            files[CONTROLLER_FILE] = Uniform(cells, {}).to_bytes()
        await self._insist(save_checkpoint, folder, files)
        step = batches // BATCHES
        await self._send(
            Update(sequence=self._sequence, step=step, metrics=metrics, checkpoint=folder)
        )

    async def _insist(self, call, *arguments):
        while True:
            with suppress(StoreError):
                return call(self._store, *arguments)
            self._progress += 1
            await asyncio.sleep(1)

    async def _send(self, *updates, dataset=None):
        pending = self._pending
        self._pending = replace(
            pending, updates=[*pending.updates, *updates], dataset=dataset or pending.dataset
        )
        self._to_send.set()
        if self._is_cut_off:
            self._use_store()
        while self._has_news() and not (self._is_cut_off or self._halted()):
            self.answered.clear()
            await self.answered.wait()

    async def _finish(self, ending):
        self._pending = replace(self._pending, ending=ending)
        self._to_send.set()
        deadline = self._sim.now() + (1 if self._worker.is_terminated else 5)
        while not (self._is_ending_safe or self._is_cut_off) and self._sim.now() < deadline:
            await wait_for(self.answered, deadline - self._sim.now() + 0.001)
        deadline = self._sim.now() + PATIENCE
        while not self._is_ending_safe and self._sim.now() < deadline:
            self._use_store()
            if self._worker.is_terminated:
                return
            await asyncio.sleep(0 if self._is_ending_safe else 1)

    async def _talk(self):
        while not self._is_ending_safe:
            if not self._to_send.is_set():
                renewal = max(0.1, (self._deadline - self._sim.now()) / 2)
                await wait_for(self._to_send, min(HEARTBEAT, renewal))
            self._to_send.clear()
            report = self._snapshot()
            try:
                self._delivered(report, await self._sim.post(self._pod, report))
            except Unreachable:
                self._is_cut_off = True
                self._use_store()
            self.answered.set()

    def _delivered(self, report, response):
        self._allow(response.allowance)
        if response.action != "continue" and self._halt != "stop":
            self._halt = response.action
        self._pending = replace(
            self._pending,
            updates=self._pending.updates[len(report.updates) :],
            dataset=None if report.dataset else self._pending.dataset,
        )
        self._is_cut_off = False
        self._is_ending_safe |= report.ending is not None
        self.can_go_on = report.ending is not None and report.ending.log is not None

    def _use_store(self):
        report = self._snapshot()
        try:
            self._store.put(layout.undelivered_key(report.trial, report.attempt), encode(report))
            self._is_ending_safe |= report.ending is not None
        except StoreError:
            self._sim.unstored[report.trial, report.attempt] = len(report.updates)
        if any(read_stop_file(store).stop for store in (self._store, self._root)):
            self._halt = self._halt or "pause"

    def _snapshot(self):
        return replace(self._pending, progress=self._progress, age=self._worker.age())

    def _has_news(self):
        return self._pending.updates or self._pending.dataset
