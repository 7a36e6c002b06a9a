"""What people see of a run: in a terminal, in a log and in a notebook."""
