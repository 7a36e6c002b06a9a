"""Which changes of a status may wait for their write."""

import pytest

from nasop.api.status import Status
from nasop.controller.publisher import Publisher

WRITTEN = {"phase": "Running", "reason": "TrialsRunning", "observedGeneration": 1}
BODY = {"metadata": {"namespace": "team", "name": "search", "uid": "1"}, "status": WRITTEN}


@pytest.mark.parametrize(
    ("change", "generation", "waits"),
    [
        ({"trials": {"total": 5}}, 1, True),
        ({"trials": {"total": 5}}, 2, False),
        ({"phase": "Stopped"}, 1, False),
        ({"reason": "StoreUnavailable"}, 1, False),
        ({"requests": 1}, 1, False),
    ],
)
def test_only_progress_waits(change, generation, waits):
    publisher, status = Publisher(None, BODY), Status.model_validate(WRITTEN | change)
    assert (publisher.delay_for(status, generation, spacing=3600) > 0) == waits
    assert publisher.delay_for(status, generation, spacing=0) == 0
