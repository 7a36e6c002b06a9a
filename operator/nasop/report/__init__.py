"""One HTML page about a search, with all that it needs inside. The UI shares its parts."""

from nasop.report.page import render

__all__ = ["render"]
