"""The verdict of `nasop try --resume`."""

import pytest

from nasop.api.spec import Spec
from nasop.client.resumption import judge_resumption
from nasop.records import Row

SPEC = Spec.model_validate(
    {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "trial": {"command": ["train", "${trial.checkpointDir}"]},
    }
)


def rows(reports):
    metrics = (each if isinstance(each, dict) else {"loss": each} for each in reports)
    return [Row(n, n, 1, 0.0, each) for n, each in enumerate(metrics, 1)]


def epochs(*numbers):
    return [{"loss": 1, "epoch": number} for number in numbers]


@pytest.mark.parametrize(
    ("before", "after", "has_checkpoint", "went_on"),
    [
        (epochs(0, 1), epochs(1), True, True),
        (epochs(0, 1), epochs(0), True, False),
        (epochs(1), epochs(1), True, None),  # its only step may not have been saved
        (epochs(1, 2), epochs(3), False, None),  # from files elsewhere
        ([0.9, 0.5], [0.9], True, False),
        ([0.9, 0.5], [0.5], True, True),
        ([0.9, 0.5], [0.4], True, None),
        ([0.9, 0.9], [0.9], True, None),
        ([0.9, 0.5], [0.4], False, False),
        ([0.9, 0.5], [], True, None),
    ],
)
def test_only_evidence_gives_a_verdict(before, after, has_checkpoint, went_on):
    assert judge_resumption(SPEC, rows(before), rows(after), has_checkpoint).went_on is went_on
