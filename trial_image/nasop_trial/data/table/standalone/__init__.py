"""Reading and encoding a table. An export holds a copy, so this imports nothing else of nasop."""
