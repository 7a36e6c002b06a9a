"""Writes a function and all that it needs as one module, for a cluster. Nothing is pickled.

writer          follows what the function refers to, and writes a statement for each
definitions     finds the source of a function or a class
syntax          reads and rewrites such source
origins         which modules a trial can import, and what they hold
literals        plain values as text
statements      the module's names, and the order of its statements
"""

from nasop.client.function_source.origins import Origins
from nasop.client.function_source.writer import FILE, FUNCTION, write_module

__all__ = ["FILE", "FUNCTION", "Origins", "write_module"]
