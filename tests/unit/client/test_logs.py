from types import SimpleNamespace

import pytest

from nasop.client.logs import trial_log
from nasop.engine.runtime import Waiting
from nasop.engine.state import NotFound
from nasop.results import find_run
from tests.simulation.simulation import Simulation
from tests.simulation.specs import builtin


def test_a_warm_workers_live_output_is_cut_down_to_the_trial():
    output = b"Trial 0, attempt 1.\nold\nTrial 1, attempt 1.\nmine\nTrial 2, attempt 1.\nnext\n"
    pod = SimpleNamespace(live_output=lambda *_: (bytes([byte]) for byte in output))
    with Simulation(builtin(trial={"reuse": True}, budget={"trials": 3, "parallel": 1})) as sim:
        sim.run_to_step(1, 2)
        log = trial_log(pod, find_run(sim.root, "default", "test"), 1, None, follow=True)
        assert b"".join(log) == b"Trial 1, attempt 1.\nmine\n"


def test_nobody_waits_for_the_log_of_a_trial_that_will_not_start():
    with Simulation(builtin()) as sim:
        sim.cluster.obstacle = Waiting(reason="Unschedulable", message="")
        sim.run_for(5)
        sim.want(stopped_by=("spec.stop",))
        sim.run_to_end()
        with pytest.raises(NotFound, match=r"Stopped by spec\.stop"):
            list(trial_log(None, find_run(sim.root, "default", "test"), 0, None, follow=True))
