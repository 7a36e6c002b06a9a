"""Warnings that a run keeps."""

from nasop.engine.observe.context import MAX_WARNING_KINDS
from tests.simulation.specs import curves, program


def test_a_warning_is_kept_once_for_each_kind_and_outlives_the_engine(simulate):
    sim = simulate(program(), curves([0.5, 0.6, 0.7]))
    sim.run_to_step(0, 1)
    sim.run._context.warn("odd", "It is \x1b[1modd.")
    sim.run._context.warn("odd", "It is odd again.")
    sim.run_to_step(0, 2)
    sim.restart()
    assert sim.run_to_end().warnings == ["It is odd."]
    assert sim.replay().warnings == {"odd": "It is odd."}
    assert b"Warning: It is odd.\n" in sim.store.get("search.log")


def test_warnings_are_bounded_in_number_and_size(simulate):
    sim = simulate(program(), curves([0.5, 0.6, 0.7]))
    sim.run_to_step(0, 1)
    for kind in range(100):
        sim.run._context.warn(str(kind), f"{kind} " * 1000)
    *shown, rest = sim.run_to_end().warnings
    assert (len(shown), rest) == (5, "The run's search.log has 27 more warnings.")
    assert len(sim.state.warnings) == MAX_WARNING_KINDS
    assert max(map(len, sim.state.warnings.values())) <= 400
