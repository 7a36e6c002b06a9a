"""A trial's steps as files that other tools read: JSON lines, CSV and TensorBoard's events."""

from nasop.records.rows import Row

__all__ = ["Row"]
