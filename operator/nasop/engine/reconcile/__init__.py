"""The loop of a run, which carries out what is decided."""

from nasop.engine.reconcile.run import Run
from nasop.engine.reconcile.server import make_app
from nasop.engine.reconcile.webhook import WebhookError, read_url

__all__ = ["Run", "WebhookError", "make_app", "read_url"]
