"""The sidecar under its first name, by which Jobs from before an upgrade still start it."""

import runpy

if __name__ == "__main__":
    runpy.run_module("nasop.sidecar", run_name="__main__")
