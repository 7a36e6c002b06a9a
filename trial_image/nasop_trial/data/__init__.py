"""Datasets as arrays."""

from nasop_trial.data.dataset import Dataset, Samples, load_dataset, load_test
from nasop_trial.data.memory_cache import cached_dataset
from nasop_trial.data.places import Access, Place, local_path

__all__ = [
    "Access",
    "Dataset",
    "Place",
    "Samples",
    "cached_dataset",
    "load_dataset",
    "load_test",
    "local_path",
]
