import contextlib

import pytest

from tests.local.trial.rig import Rig


@pytest.fixture
def rig(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as rig:
        yield rig


@pytest.fixture
def alone(tmp_path_factory):
    """Gives the outcome of a task that has a worker to itself."""

    def run(task, **fields):
        with contextlib.closing(Rig(tmp_path_factory.mktemp("alone"))) as rig:
            rig.run(task, **fields)
            return rig.outcome(task.trial)

    return run
