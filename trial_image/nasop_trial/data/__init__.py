"""Datasets as arrays."""

from nasop_trial.data.dataset import Dataset, Samples, load_dataset, load_test
from nasop_trial.data.memory_cache import cached_dataset, inspect_dataset

__all__ = ["Dataset", "Samples", "cached_dataset", "inspect_dataset", "load_dataset", "load_test"]
