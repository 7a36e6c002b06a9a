"""What runs in a pod with a launcher: the sidecar's side of the protocol, and its programs."""

import asyncio
import base64
import math
import re
from contextlib import suppress
from dataclasses import replace

from nasop.protocol import EXIT_INTERRUPTED, Chunk, Claim, Exit, Output, encode
from nasop.sidecar.loop import LAST_TRIES as LAST_UPLOAD_TRIES
from nasop.sidecar.worker.main import FIRST_PATIENCE, IDLE_PATIENCE
from nasop.sidecar.worker.reporter import HEARTBEAT, LAST_PATIENCE, LAST_TRIES, SPACING, STORE_EVERY
from nasop.store import StoreError, layout
from nasop.store.stopfile import read_stop_file
from tests.simulation.saver import Saver
from tests.simulation.workers import Unreachable, print_steps, wait_for

_EXIT_TERMINATED = 143
_UNPREPARED = Exit(how="unstarted", message="It cannot be prepared.")


class LauncherWorker:
    """Follows nasop.sidecar.worker.main, with tasks for its threads and its processes."""

    def __init__(self, sim, pod):
        self.sim, self.pod = sim, pod
        self.is_terminating = False
        self._attempts = []
        pod.on_term = self.terminate

    async def run(self):
        patience = FIRST_PATIENCE
        try:
            while assignment := await self._claim(patience):
                patience = IDLE_PATIENCE
                self.pod.trials += [task.trial for task in assignment.tasks]
                self._attempts = [_Attempt(self, assignment, task) for task in assignment.tasks]
                statuses = await asyncio.gather(*(attempt.run() for attempt in self._attempts))
                if not (assignment.reuse and all(each.can_go_on for each in self._attempts)):
                    return max(statuses)
        except Unreachable:
            return EXIT_INTERRUPTED
        return 0

    def terminate(self):
        self.is_terminating = True
        for attempt in self._attempts:
            attempt.stop()

    async def _claim(self, patience):
        began = self.sim.now()
        while not self.is_terminating:
            claim = Claim(instance=self.pod.instance, age=self.sim.now() - began)
            try:
                assignment = await self.sim.post(self.pod, claim)
            except Unreachable:
                if claim.age > patience:
                    raise
                await asyncio.sleep(min(0.1 + claim.age, 5))
            else:
                if assignment is None or assignment.kind != "wait":
                    return assignment
                if claim.age > patience:
                    return None
        raise Unreachable


class _Attempt:
    """Follows nasop.sidecar.worker.attempt."""

    def __init__(self, worker, assignment, task):
        self._worker, self._task, self._sim, self._pod = worker, task, worker.sim, worker.pod
        self._root = self._sim.connect()
        self._store = self._root.child(self._sim.address.run)
        stores = self._store, self._root
        self._reporter = _Reporter(worker, stores, self._status, self._obey, assignment.allowance)
        self._began, self._log = self._sim.now(), b""
        config, self._process = task.program.sidecar, None
        self._saver = config.checkpoint_dir and Saver(self._sim, self._store, config)
        self._resumes = self._is_ordered = self.can_go_on = False

    async def run(self):
        self._pod.print(f"Trial {self._task.trial}, attempt {self._task.attempt}.")
        is_prepared = self._restore()
        reporting = self._sim.spawn(self._reporter.run())
        try:
            end = await self._run() if is_prepared else _UNPREPARED
            tail = self._log.decode() if end.code else ""
            end = replace(end, tail=tail, has_log=self._store_log())
            self._reporter.finish(end)
            self.can_go_on = await reporting and end.has_log
        finally:
            self.stop()
            reporting.cancel()
        return EXIT_INTERRUPTED * (end.how == "disrupted")

    def stop(self):
        if self._process:
            self._process.cancel()

    def _restore(self):
        if self._saver:
            self._sim.before_restore(self._task)
            try:
                self._saver.restore()
            except StoreError:
                return False
            self._resumes = self._saver.step > 0
            sim, trial, step = self._sim, self._task.trial, self._saver.step
            latest = sim.trials[trial].latest
            if step > (latest.number if latest else 0):
                sim.resumed_unheard[trial] = step > sim.handed_over.get(trial, (0, 0))[1]
        return True

    async def _run(self):
        program = print_steps(self._sim, self._pod, self._task.trial, self._take_line, self._saver)
        self._process = self._sim.spawn(program)
        if self._worker.is_terminating:
            self.stop()
        await asyncio.wait([self._process])
        end = self._exit()
        for _ in range(LAST_UPLOAD_TRIES if self._saver else 0):
            if self._saver.upload():
                break
            await asyncio.sleep(1)
        return end

    def _exit(self):
        code = _EXIT_TERMINATED if self._process.cancelled() else self._process.result()
        if code and self._is_ordered:
            return Exit(how="stopped", code=code)
        if code and self._worker.is_terminating:
            return Exit(how="disrupted", code=code, message="The worker was told to stop.")
        return Exit(how="exited", code=code)

    def _take_line(self, line):
        self._pod.print(line)
        self._log += (data := f"{line}\n".encode())
        self._reporter.add(data)

    def _status(self):
        return Output(
            trial=self._task.trial,
            attempt=self._task.attempt,
            size=len(self._log),
            resumes=self._resumes,
            uploads=self._saver.uploads if self._saver else 0,
            age=self._sim.now() - self._began,
        )

    def _obey(self, response):
        if response.stop:
            self._is_ordered = True
            self.stop()

    def _store_log(self):
        with suppress(StoreError):
            self._store.put(layout.log_key(self._task.trial, self._task.attempt), self._log)
            return True
        return False


class _Reporter:
    """Follows nasop.sidecar.worker.reporter, for output that always fits into one message."""

    def __init__(self, worker, stores, status, obey, allowance):
        self._worker, self._sim, self._stores = worker, worker.sim, stores
        self._status, self._obey = status, obey
        self._chunks, self._sent, self._time = [], 0, 0
        self._exit = None
        self._changed, self._ended = asyncio.Event(), asyncio.Event()
        self._failures, self._next_stored = 0, 0.0
        self._allow(allowance)

    def add(self, lines):
        self._time = max(int(self._sim.now() * 1e9), self._time + len(lines) + 1)
        self._chunks.append(Chunk(self._time, base64.b64encode(lines).decode()))
        self._changed.set()

    def finish(self, end):
        self._exit = end
        self._changed.set()
        self._ended.set()

    async def run(self):
        """Whether the engine has heard it all."""
        sim, gives_up = self._sim, math.inf
        while sim.now() < gives_up:
            if not (self._exit or self._chunks[self._sent :]):
                await wait_for(self._changed, HEARTBEAT)
            if not self._exit:
                await wait_for(self._ended, SPACING)
            output = replace(
                self._status(),
                chunks=self._chunks[self._sent :],
                after=self._chunks[self._sent - 1].time if self._sent else 0,
                exit=self._exit,
            )
            try:
                if await self._deliver(output) and output.exit:
                    return True
            except Unreachable:
                if await self._do_without_engine(has_ended=bool(output.exit)):
                    return False
                if output.exit:
                    patience = STORE_EVERY if self._worker.is_terminating else LAST_PATIENCE
                    gives_up = min(gives_up, sim.now() + patience)
        return False

    async def _deliver(self, output):
        response = await self._sim.post(self._worker.pod, output)
        self._failures = 0
        if response.resend:
            self._sent = 0
            return False
        self._sent += len(output.chunks)
        self._note_taken(output)
        self._allow(response.allowance)
        if not output.exit:
            self._obey(response)
        return True

    async def _do_without_engine(self, has_ended):
        self._failures += 1
        is_final = has_ended and (self._failures >= LAST_TRIES or self._worker.is_terminating)
        if is_final or self._sim.now() >= self._next_stored:
            self._next_stored = self._sim.now() + STORE_EVERY
            if self._store() and is_final:
                return True
            if any(read_stop_file(store).stop for store in self._stores):
                self._worker.terminate()
        if self._sim.now() >= self._deadline:
            self._worker.terminate()
        await asyncio.sleep(min(SPACING * self._failures, HEARTBEAT / 2))
        return False

    def _store(self):
        output = replace(self._status(), chunks=self._chunks, exit=self._exit)
        key = layout.undelivered_key(output.trial, output.attempt)
        with suppress(StoreError):
            self._stores[0].put(key, encode(output))
            self._note_taken(output)
            return True
        return False

    def _note_taken(self, output):
        for chunk in output.chunks:
            if found := re.search(rb"epoch=(\d+)", base64.b64decode(chunk.base64)):
                known, new = self._sim.handed_over, (output.attempt, int(found[1]))
                known[output.trial] = max(known.get(output.trial, new), new)
        if output.exit and output.exit.code == 0:
            self._sim.completed.add((output.trial, output.attempt))

    def _allow(self, seconds):
        self._deadline = math.inf if seconds is None else self._sim.now() + seconds
