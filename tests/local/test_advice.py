"""The advice at the end of `nasop run`."""

from tests.local.laptop import program

LOSS = "print(f\"loss={(params['x'] - 4) ** 2}\")"


def test_a_search_whose_best_lies_beyond_its_range_says_how_to_widen_it(laptop):
    output = laptop.run(program(LOSS, trials=20, parameters={"x": {"uniform": [2, 3]}}))
    advice, _, ending = output.partition("Advice: ")[2].partition("Succeeded (TrialsDone)")
    assert advice.startswith("The best values of x lie at the upper end of its range, 3,")
    assert advice.endswith("\n    Set spec.parameters.x to {uniform: [2, 3.5]}.\n")
    assert "Best trial" in ending
