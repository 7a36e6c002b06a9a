"""Assignments that train nothing, and end in a finding."""

import math
import pkgutil
import traceback
from collections.abc import Iterator
from functools import partial

from nasop.protocol import EXIT_INTERRUPTED, Assignment, Finding
from nasop.store import Store
from nasop_trial.log import say
from nasop_trial.worker.background import Background, Lane
from nasop_trial.worker.endings import failure
from nasop_trial.worker.link import Link, Unreachable, insist
from nasop_trial.worker.process import Process

# Each takes the assignment and the run's store, and yields its result, or one for each stretch.
ERRANDS = {
    "inspect": "nasop_trial.data:inspect_dataset",
    "profile": "nasop_trial.targets:profile",
    "evaluate": "nasop_trial.trainer:score_on_test_set",
    "time": "nasop_trial.targets:time_finalists",
}


def run_errand(
    process: Process, link: Link, root: Store, lane: Lane, assignment: Assignment
) -> int:
    """The exit status."""
    findings = _findings(assignment, root.child(assignment.store.run))
    while process.wait((call := Background(lambda: next(findings, None), lane)).wait, math.inf):
        if (finding := call.result()) is None:
            return 0
        try:
            insist(process, partial(link.tell, finding))
        except Unreachable:
            break
    return EXIT_INTERRUPTED


def _findings(assignment: Assignment, store: Store) -> Iterator[Finding]:
    try:
        for result in pkgutil.resolve_name(ERRANDS[assignment.kind])(assignment, store):
            yield Finding(result=result)
    except Exception as error:
        say(traceback.format_exc().rstrip())
        yield Finding(problem=failure(error).message)
