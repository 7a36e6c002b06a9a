"""The CRD by itself, without the chart."""

import contextlib

from tests.testbed.tools import ROOT

NAME = "crd/nasexperiments.nasop.dev"


@contextlib.contextmanager
def namespace_with_crd(api):
    """Leaves the cluster as it was, since Helm will not adopt a CRD that kubectl made."""
    with contextlib.ExitStack() as cleanup:
        if not api.succeeds("get", NAME):
            api.apply(ROOT / "crds/nasexperiments.yaml")
            cleanup.callback(api.kubectl, "delete", NAME)
        api.until(lambda: api.succeeds("get", "nasexperiments"), "the CRD to be served")
        yield cleanup.enter_context(api.new_namespace())
