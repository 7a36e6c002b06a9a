"""What each interface costs to import."""

import importlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("statement", "spared"),
    [
        # All that is imported before signals are caught.
        ("import nasop_trial.__main__", {"nasop", "pydantic", "numpy", "torch"}),
        ("from nasop_trial import Target, load_model", {"onnx", "onnxruntime"}),
        ("from nasop_trial import write_onnx", {"onnxruntime"}),
    ],
)
def test_slow_and_optional_libraries_wait_until_they_are_needed(statement, spared):
    code = f"{statement}; import sys; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not spared & set(imported)


@pytest.mark.parametrize("name", ["nasop_trial", "nasop_trial.export", "nasop_trial.worker"])
def test_a_lazy_interface_has_what_it_lists_and_no_more(name):
    package = importlib.import_module(name)
    assert all(hasattr(package, each) for each in package.__all__)
    assert not hasattr(package, "missing")
