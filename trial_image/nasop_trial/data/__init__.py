"""Datasets as arrays."""

from typing import TYPE_CHECKING

from nasop_trial.data.classes import class_weights, require_two_test_classes
from nasop_trial.data.dataset import Dataset, Samples, load_dataset, load_test
from nasop_trial.data.memory_cache import cached_dataset
from nasop_trial.data.places import Access, Place, local_path
from nasop_trial.data.table.standalone.errors import TableError
from nasop_trial.lazy import lazy_exports

if TYPE_CHECKING:
    from nasop_trial.data.table.standalone.encoding import encode_table
    from nasop_trial.data.table.survey import usable_columns

# Arrow is slow to import.
__getattr__ = lazy_exports(
    __name__, {"table.standalone.encoding": ["encode_table"], "table.survey": ["usable_columns"]}
)

__all__ = [
    "Access",
    "Dataset",
    "Place",
    "Samples",
    "TableError",
    "cached_dataset",
    "class_weights",
    "encode_table",
    "load_dataset",
    "load_test",
    "local_path",
    "require_two_test_classes",
    "usable_columns",
]
