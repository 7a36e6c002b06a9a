"""`nasop ui`: a web server on localhost that reads and steers runs as its user."""

from nasop.ui.origin import Origin
from nasop.ui.server import make_app, serve

__all__ = ["Origin", "make_app", "serve"]
