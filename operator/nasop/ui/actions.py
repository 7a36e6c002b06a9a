"""What the buttons do: each calls what its command calls."""

import asyncio

from nasop.api.errors import SpecError
from nasop.client import flags
from nasop.client.flags import Outcome
from nasop.client.steering import add_point, retry_trials
from nasop.store import open_store
from nasop.ui.address import Address
from nasop.ui.origin import Origin, RunKey

VALUE = "value:"  # and a decision's path name a field of the form that adds a point


def act(origin: Origin, key: RunKey, action: str, form: Address) -> Outcome:
    """With a connection of its own, so that a stop does not wait for a store that is down."""
    with origin.open(key.namespace) as source:
        live = source.live_status(key.name)
        if live and not key.is_subject_of(live):
            raise SpecError("", f"run {key.run} is no longer the current run of {key.name}")
        trial = form.number("trial")
        if action == "add":
            fields = (name for name in form.query if name.startswith(VALUE))
            values = [f"{name.removeprefix(VALUE)}={form.get(name)}" for name in fields]
            if not values:
                raise SpecError("", "give a value for at least one decision")
            return add_point(source, key.name, key.run, values)
        if action == "retry":
            return retry_trials(source, key.name, key.run, None if trial is None else [trial])
    if action == "stop" and trial is not None:
        return _stop_trial(origin, key, trial)
    return _set_flag(origin, key, stop=action == "stop")


def _stop_trial(origin: Origin, key: RunKey, trial: int) -> Outcome:
    if origin.store is not None:
        return flags.stop_trial_in_store(open_store(origin.store), *key, trial)
    cluster = origin.kubeconfig, origin.context, key.namespace
    return asyncio.run(flags.stop_trial_on_cluster(*cluster, key.name, trial))


def _set_flag(origin: Origin, key: RunKey, stop: bool) -> Outcome:
    if origin.store is None:
        cluster = origin.kubeconfig, origin.context, key.namespace
        return asyncio.run(flags.flag_on_cluster(*cluster, key.name, stop))
    outcome = flags.flag_in_store(open_store(origin.store), *key, stop)
    if not stop:
        outcome.messages.append("If its `nasop run` has ended, start that again.")
    return outcome
