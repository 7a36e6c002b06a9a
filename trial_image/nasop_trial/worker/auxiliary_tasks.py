"""Auxiliary tasks: assignments that train nothing, and end in a task result."""

import math
import pkgutil
import traceback
from collections.abc import Iterator
from functools import partial

from nasop.protocol import EXIT_INTERRUPTED, Assignment, TaskResult
from nasop.protocol.client import EngineClient, Unreachable
from nasop.store import Store
from nasop_trial.log import say
from nasop_trial.worker.background import Background, SerialExecutor
from nasop_trial.worker.endings import failure
from nasop_trial.worker.process import Process
from nasop_trial.worker.retries import with_retries

# Each takes the assignment and the run's store, and yields its result, or one for each chunk.
AUXILIARY_TASKS = {
    "inspect": "nasop_trial.inspection:inspect",
    "profile": "nasop_trial.targets:profile",
    "evaluate": "nasop_trial.trainer:score_on_test_set",
    "time": "nasop_trial.targets:time_finalists",
}


def run_auxiliary_task(
    process: Process,
    client: EngineClient,
    root: Store,
    executor: SerialExecutor,
    assignment: Assignment,
) -> int:
    """The exit status."""
    results = _results(assignment, root.child(assignment.store.run))
    while process.wait((call := Background(lambda: next(results, None), executor)).wait, math.inf):
        if (result := call.result()) is None:
            return 0
        try:
            with_retries(process, partial(client.send_result, result))
        except Unreachable:
            break
    return EXIT_INTERRUPTED


def _results(assignment: Assignment, store: Store) -> Iterator[TaskResult]:
    try:
        for result in pkgutil.resolve_name(AUXILIARY_TASKS[assignment.kind])(assignment, store):
            yield TaskResult(result=result)
    except Exception as error:
        say(traceback.format_exc().rstrip())
        yield TaskResult(problem=failure(error).message)
