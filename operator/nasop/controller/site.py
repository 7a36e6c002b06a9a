"""From the operator's configuration to what the Jobs of a run have in common."""

from nasop.backends.kubernetes.job import Site
from nasop.controller.settings import Settings

# Enough that a pod is not BestEffort, and about what a process holds once torch is imported.
DEFAULT_REQUESTS = {"cpu": "100m", "memory": "512Mi"}


def site_of(
    settings: Settings, *, namespace: str, name: str, uid: str, run: str, secret: str | None
) -> Site:
    defaults = settings.trial
    return Site(
        namespace=namespace,
        name=name,
        uid=uid,
        run=run,
        operator_url=settings.url.rstrip("/"),
        image=defaults.image,
        image_pull_policy=defaults.image_pull_policy,
        sidecar_image=defaults.helper_image,
        sidecar_pull_policy=defaults.helper_pull_policy,
        gpu_resource=defaults.gpu_resource,
        pod_template=defaults.pod_template,
        default_requests=DEFAULT_REQUESTS | defaults.default_requests,
        default_limits=defaults.default_limits,
        platform_user_ids=defaults.platform_user_ids,
        has_gpu_cap=settings.sharing.caps(namespace),
        store_secret=secret,
    )
