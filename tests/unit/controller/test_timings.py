from nasop.controller.timings import Timings, merged


def test_each_histogram_is_one_family_with_the_series_of_the_experiments_given():
    first, second = Timings("team", "a"), Timings("team", "b")
    first.meter("queue", 5)
    second.meter("store", 0.02)
    queue, operations = merged([first, second])

    def buckets(family, **labels):
        own = (s for s in family.samples if s.labels.items() > labels.items() and "le" in s.labels)
        return {sample.labels["le"]: sample.value for sample in own}

    waits = ["1.0", "5.0", "15.0", "60.0", "300.0", "1800.0", "7200.0", "+Inf"]
    assert buckets(queue, experiment="a") == dict.fromkeys(waits, 1) | {"1.0": 0}
    slower = dict.fromkeys(["0.03", "0.1", "0.3", "1.0", "10.0", "+Inf"], 1)
    assert buckets(operations, experiment="b", operation="store") == slower | {
        "0.003": 0,
        "0.01": 0,
    }
    assert {sample.name for sample in queue.samples} == {
        f"nasop_queue_wait_seconds_{part}" for part in ("bucket", "count", "sum")
    }
    assert {s.labels["experiment"] for family in merged([second]) for s in family.samples} == {"b"}
