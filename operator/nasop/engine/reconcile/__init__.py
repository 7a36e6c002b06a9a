"""The loop of a run, which carries out what is decided."""

from nasop.engine.reconcile.run import Run
from nasop.engine.reconcile.server import make_app

__all__ = ["Run", "make_app"]
