"""How capped GPUs are divided among namespaces and experiments."""

import math
from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from nasop.controller.settings import Sharing
from nasop.controller.sharing.allocator import Allocator, Member
from nasop.controller.sharing.division import Claim, divide
from nasop.controller.sharing.quotas import QuotaReader
from nasop.controller.sharing.usage import Usage
from nasop.engine.observe import Demand

KEY = "requests.nvidia.com/gpu"


def claim(namespace, workers, size=1, **fields):
    return Claim(namespace=namespace, workers=(size,) * workers, **fields)


def shares(claims, total, caps=(), **weights):
    return divide(
        claims, total, defaultdict(lambda: math.inf, caps), lambda name: weights.get(name, 1)
    )


def test_namespaces_share_by_weight_and_what_one_leaves_goes_to_the_others():
    claims = [claim("a", 99), claim("a", 99), claim("b", 99), claim("c", 1)]
    assert shares(claims, 17, a=3) == [6, 6, 4, 1]
    assert shares(claims, 17, {"a": 2}, a=3) == [1, 1, 14, 1]


def test_a_priority_counts_within_its_namespace_alone():
    claims = [claim("a", 99), claim("a", 3, priority=5), claim("b", 99, priority=-5)]
    assert shares(claims, 8) == [1, 3, 4]


def test_a_worker_that_is_too_large_for_what_is_left_leaves_it_to_smaller_ones():
    assert shares([claim("a", 9, size=4), claim("a", 9)], 10) == [1, 6]
    assert shares([claim("a", 1, size=16, priority=9), claim("a", 9)], 8) == [0, 8]


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(
        st.builds(
            claim,
            st.sampled_from("abc"),
            st.integers(0, 5),
            st.integers(1, 4),
            priority=st.integers(0, 1),
        ),
        max_size=6,
    ),
    st.integers(0, 20),
    st.integers(0, 9),
)
def test_no_cap_is_exceeded_and_no_worker_that_would_fit_waits(claims, total, cap):
    granted, used = shares(claims, total, {"a": cap}), Counter()
    for each, count in zip(claims, granted, strict=True):
        used[each.namespace] += sum(each.workers[:count])
    assert (used.total() <= total, used["a"] <= cap) == (True, True)
    for each, count in zip(claims, granted, strict=True):
        room = min(total - used.total(), cap - used["a"] if each.namespace == "a" else math.inf)
        assert all(size > room for size in each.workers[count:])


class Runs:
    """Each holds what it is granted, as soon as it is free."""

    def __init__(self, **sharing):
        self.allocator = Allocator(Sharing.model_validate(sharing))

    def join(self, run, namespace="a"):
        self.allocator.join(Member(namespace=namespace, run=run, gpus_in_pods=lambda: 0))

    def settle(self):
        for member in [*self.allocator.members.values()] * 4:
            share = self.allocator.ask(member, Demand(workers=(1,) * 9, held=member.held))
            held = min(member.held + share.free, share.workers)
            self.allocator.ask(member, Demand(workers=(1,) * 9, held=held))
            assert sum(each.held for each in self.allocator.members.values()) <= 1
        return [run for run, member in self.allocator.members.items() if member.held]

    def turns(self, count):
        held = []
        for _ in range(count):
            self.allocator.next_turn()
            self.allocator.refresh()
            held += self.settle()
        return held


def test_of_one_gpu_a_newcomer_gets_the_first_turn_and_then_they_alternate():
    runs = Runs(gpus=1)
    runs.join("early")
    assert runs.settle() + runs.turns(5) == ["early"] * 6
    runs.join("late")
    assert runs.settle() == ["late"]
    runs.turns(5)
    assert Counter(runs.turns(20)) == {"early": 10, "late": 10}


def test_turns_follow_the_weights():
    runs = Runs(gpus=1, perNamespace={"a": {"weight": 3}})
    runs.join("heavy")
    runs.join("light", "b")
    runs.settle()
    assert 27 <= runs.turns(40).count("heavy") <= 33


def test_a_quota_leaves_what_other_pods_do_not_hold_and_a_late_count_is_not_theirs():
    def quota(used, **spec):
        return {
            "metadata": {"name": "q"},
            "spec": {"hard": {KEY: "4"}} | spec,
            "status": {"used": {KEY: used}},
        }

    reader = QuotaReader("nvidia.com/gpu")
    assert [reader.read([quota("3")], ours).gpus for ours in (2, 0, 2, 0, 0, 0)] == [3] * 5 + [1]
    assert reader.read([quota("4", scopes=["BestEffort"])], 0) is None


def test_a_month_counts_what_runs_spend_in_it_once():
    usage, december, january = Usage(), 1_798_000_000, 1_799_000_000
    usage.move_on(december, [])
    for seconds in 7200, 10_800, 10_000, 14_400:
        usage.count("a", "run", seconds)
    assert (usage.month, usage.hours("a"), usage.hours("b"), usage.hours(None)) == (
        "2026-12",
        2,
        0,
        2,
    )
    usage.move_on(january, ["run"])
    usage.count("a", "run", 18_000)
    assert (usage.month, usage.hours(None)) == ("2027-01", 1)
