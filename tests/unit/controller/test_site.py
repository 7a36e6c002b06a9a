"""What the operator's configuration means for a run's Jobs."""

import pytest

from nasop.controller.settings import Settings
from nasop.controller.site import site_of


def site(**config):
    settings = Settings.model_validate({"url": "http://operator", **config})
    return site_of(settings, namespace="a", name="n", uid="u", run="1", secret=None)


@pytest.mark.parametrize(
    ("sharing", "is_capped"),
    [
        ({"eachNamespace": {"weight": 2}, "perNamespace": {"b": {"gpus": 1}}}, False),
        ({"gpus": 0}, True),
        ({"perNamespace": {"a": {"gpuHoursPerMonth": 10}}}, True),
    ],
)
def test_any_cap_on_its_namespace_counts(sharing, is_capped):
    assert site(sharing=sharing).has_gpu_cap == is_capped


def test_changing_one_default_request_keeps_the_other():
    requests = site(trial={"defaultRequests": {"cpu": "0"}}).default_requests
    assert requests == {"cpu": "0", "memory": "512Mi"}
