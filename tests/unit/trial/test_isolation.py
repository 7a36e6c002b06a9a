import gc
import sys
import threading

import pytest
import torch

from nasop_trial.worker import isolation


@pytest.fixture
def clean_up(monkeypatch):
    """Of a worker that has had one trial."""
    main, others = threading.main_thread(), set(threading.enumerate())
    threads = threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: [main, *set(threads()) - others])
    monkeypatch.setattr(isolation, "MAX_GROWTH", 32 << 20)
    gc.freeze()  # which spares each collection all that pytest holds
    worker = isolation.IsolationChecks()
    assert worker.clean_up() is None
    yield worker.clean_up
    gc.unfreeze()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of memory in use")
def test_garbage_is_cleared_but_a_leak_is_told(clean_up):
    cycle = [torch.ones(16 << 20)]
    cycle.append(cycle)
    assert "memory has grown" in clean_up()
    del cycle
    assert clean_up() is None


@pytest.mark.parametrize(
    ("change", "changed", "usual"),
    [
        (torch.set_default_dtype, torch.float64, torch.float32),
        (torch.set_default_device, "meta", None),
        (torch.set_grad_enabled, False, True),
        (torch.set_anomaly_enabled, True, False),
        (torch.set_float32_matmul_precision, "medium", "highest"),
    ],
)
def test_a_changed_setting_of_torch_is_told(clean_up, change, changed, usual):
    change(changed)
    try:
        assert "global settings" in clean_up()
    finally:
        change(usual)


def test_a_precision_that_torch_cannot_put_in_the_old_terms_is_told(clean_up):
    matmul = torch.backends.cuda.matmul
    if not hasattr(matmul, "fp32_precision"):
        pytest.skip("this torch has only the old terms")
    usual, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        assert "global settings" in clean_up()
    finally:
        matmul.fp32_precision = usual


def test_a_thread_that_was_left_running_is_told(clean_up):
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        assert "thread" in clean_up()
    finally:
        done.set()
