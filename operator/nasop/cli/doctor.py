"""The command that checks a cluster before the first search."""

from typing import Annotated

import typer

from nasop.cli.common import EXIT_FAILED, bad_input
from nasop.cli.options import Context, Kubeconfig

_NAMESPACE = typer.Option("--namespace", "-n", help="The namespace where experiments are to run.")
_PROMETHEUS = typer.Option(
    help="Prometheus's URL. By default, its Service is looked for.", metavar="URL"
)


def doctor(
    namespace: Annotated[str | None, _NAMESPACE] = None,
    prometheus: Annotated[str | None, _PROMETHEUS] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check that a cluster is ready for a search, and say how to mend what is not."""
    has_failed = False
    with bad_input():
        from nasop.client.cluster import Cluster
        from nasop.client.doctor import examine
        from nasop.engine.util import printable

        with Cluster(kubeconfig, context, namespace) as cluster:
            for check, finding in examine(cluster, prometheus):
                typer.echo(f"{finding.result:9}{check:15}{printable(finding.message)}")
                if finding.remedy:
                    typer.echo(f"{'':24}{printable(finding.remedy)}")
                has_failed |= finding.result == "failed"
    if has_failed:
        raise typer.Exit(EXIT_FAILED)
