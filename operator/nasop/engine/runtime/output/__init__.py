"""Reads metrics from what a user's program prints. `parser.py` drives the other modules."""
