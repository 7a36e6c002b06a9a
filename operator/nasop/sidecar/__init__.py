"""What goes on beside a user's program and needs its files: reading metrics, and checkpoints.

On a cluster it is a container of the trial's pod, and under `nasop run` threads of the backend.
"""
