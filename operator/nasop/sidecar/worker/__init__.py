"""The sidecar of a worker with a launcher: it claims trials, and reports what they print.

It holds the token and the store's keys. The launcher, which starts the programs, has neither.
"""
