"""The paths that only a GPU takes: `scripts/test tests/cuda`. Without one, all are skipped."""

import os

import pytest
import torch

from tests.local.callbacks.forks import OFFLINE
from tests.local.laptop import Laptop


def pytest_runtest_setup():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture
def laptop(tmp_path):
    """One that sees this machine's GPUs."""
    with Laptop(tmp_path) as made:
        made.env |= OFFLINE
        del made.env["CUDA_VISIBLE_DEVICES"]
        if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
            made.env["CUDA_VISIBLE_DEVICES"] = visible
        yield made
