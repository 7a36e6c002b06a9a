"""Datasets as arrays."""

from nasop_trial.data.dataset import Dataset, Samples, load_dataset, load_test
from nasop_trial.data.resident import inspect_dataset, resident_dataset

__all__ = ["Dataset", "Samples", "inspect_dataset", "load_dataset", "load_test", "resident_dataset"]
