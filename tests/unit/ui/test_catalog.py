"""What the UI keeps in memory."""

import shutil

from nasop.store import open_store
from nasop.ui import catalog
from nasop.ui.origin import Origin, RunKey
from tests.large_run import write_run


def test_runs_that_were_dropped_from_memory_are_still_listed_opened_and_followed(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(catalog, "KEPT_TRIALS", 30)
    for name in "abc":
        write_run(open_store(tmp_path), name, 25)
    runs, keys = (
        catalog.Catalog(Origin(str(tmp_path), None)),
        [RunKey("default", n, "1") for n in "abc"],
    )

    def totals():
        return [listed.status.trials.total for listed in runs.listed()]

    assert totals() == totals() == [25, 25, 25]
    assert [runs.run(key).trials_in_memory for key in keys] == [25, 0, 0]
    shutil.rmtree(tmp_path / "default/c")
    write_run(open_store(tmp_path), "c", 26)
    assert totals() == [25, 25, 26]
    with runs.run(keys[1]).reading() as snapshot:
        assert len(snapshot.run.state.trials) == 25
    totals()
    assert [runs.run(key).trials_in_memory for key in keys] == [0, 25, 0]
