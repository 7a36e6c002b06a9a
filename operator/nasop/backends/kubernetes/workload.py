"""One worker's Job and pods as last seen, and what they amount to."""

from dataclasses import dataclass, field, replace

from nasop.backends.kubernetes.job import token_in
from nasop.backends.kubernetes.pods import (
    UNEXPLAINED,
    Object,
    has_final_phase,
    is_overdue,
    read_pod,
)
from nasop.backends.kubernetes.sidecar import has_running_sidecar, sidecar_problem
from nasop.engine.runtime import Exited, Running, Waiting, WorkerView

# The kubelet can tell that a container has ended before it tells that the node was to blame.
# With a sidecar the pod's own end never comes, so it is awaited only this long.
FINAL_PHASE_PATIENCE = 3.0
_INDEX = "batch.kubernetes.io/job-completion-index"


@dataclass
class Workload:
    job: Object | None = None
    pods: dict[str, Object] = field(default_factory=dict)  # by uid
    last_pod: Object | None = None  # the newest, kept when it is deleted
    end_seen: float | None = None  # when its container was seen to have ended by itself
    exited: Exited | None = None  # its end, kept as a later deletion would blur it
    suspended: float | None = None
    dismissed_pods: set[str] = field(default_factory=set)  # ended by a suspension
    token: str | None = None
    stop_asked: float | None = None
    removed: bool = False
    warning_event: Waiting | None = None  # from Events: why it has no pod, or the pod no container
    log: bytes = b""
    # With several pods, the first speaks for all. This is how another was seen to end, if badly.
    follower_end: Exited | None = None

    def put(self, kind: str, body: Object) -> None:
        body["metadata"].pop("managedFields", None)  # most of its size
        if kind == "jobs":
            self.job = None if body["metadata"].get("deletionTimestamp") else body
            self.token = token_in(body["spec"]["template"]["spec"])
            return
        uid = body["metadata"]["uid"]
        self.pods[uid] = body
        self.token = self.token or token_in(body["spec"])
        if _follows(body):
            self._note_follower(body)
        elif uid not in self.dismissed_pods and _age_order(body) >= _age_order(self.last_pod):
            if self.last_pod is None or self.last_pod["metadata"]["uid"] != uid:
                self.exited, self.end_seen, self.warning_event = None, None, None
            self.last_pod = body

    def drop(self, kind: str, uid: str) -> None:
        if kind == "pods":
            self.pods.pop(uid, None)
        elif self.job and self.job["metadata"]["uid"] == uid:
            self.job = None

    def lingering_pods(self, now: float) -> list[Object]:
        return [pod for pod in self.pods.values() if not is_overdue(pod, now)]

    def view(self, now: float) -> WorkerView:
        if self.removed:
            return Waiting(reason="Removing", message="", stopping=True)
        view = self.exited or (self._of_pod(self.last_pod, now) if self.last_pod else None)
        held = bool(self.job and self.job["spec"].get("suspend") and not self.stop_asked)
        if held and self.last_pod and isinstance(view, Exited) and view.how == "disrupted":
            self.dismissed_pods.add(self.last_pod["metadata"]["uid"])
            self.suspended, self.last_pod, self.exited, view = view.ended, None, None, None
        if view is None and held:
            self.suspended = self.suspended or now
            message = "The Job is suspended, as a queue such as Kueue does until it has room."
            return Waiting(reason="Suspended", message=message, suspended=self.suspended)
        self.suspended = None
        view = self._with_followers(view or self._without_pod(now), now)
        if view == UNEXPLAINED and self.warning_event:
            view = self.warning_event
        if not self.stop_asked:
            return view
        if isinstance(view, Exited):
            return replace(view, how="stopped") if view.how == "disrupted" else view
        return replace(view, stopping=True)

    def _of_pod(self, pod: Object, now: float) -> WorkerView:
        gone = pod["metadata"]["uid"] not in self.pods or is_overdue(pod, now)
        view = read_pod(pod, now, gone=gone, ended_unasked=self.end_seen is not None)
        if not isinstance(view, Exited):
            return view
        if view.instance and not (gone or has_final_phase(pod)):
            until = 0.0
            if view.how == "exited":
                self.end_seen = self.end_seen or now
                until = self.end_seen + FINAL_PHASE_PATIENCE
            if has_running_sidecar(pod):  # it has the grace period to pass on and save what is left
                grace = pod["spec"]["terminationGracePeriodSeconds"]
                until = (self.end_seen or view.ended) + grace + FINAL_PHASE_PATIENCE
            if now < until:
                return Running(instance=view.instance, started=view.started, lost=view.ended)
        self.exited = replace(view, warning=sidecar_problem(pod))
        return self.exited

    def _note_follower(self, pod: Object) -> None:
        view = read_pod(pod, 0.0, gone=False)
        if isinstance(view, Exited) and view.how in ("out of memory", "unstarted"):
            self.follower_end = view

    def _with_followers(self, view: WorkerView, now: float) -> WorkerView:
        if isinstance(view, Exited) and (end := self.follower_end):  # which failed the Job
            return replace(view, how=end.how, message=end.message)
        wanted = self.job["spec"].get("completions", 1) if self.job else 1
        if wanted == 1 or not isinstance(view, Running) or view.stopping:
            return view
        others = [read_pod(pod, now, gone=False) for pod in self.pods.values() if _follows(pod)]
        waits = [other for other in others if isinstance(other, Waiting)]
        if len(others) < wanted - 1:
            message = f"Only {len(others) + 1} of its {wanted} pods exist. Is a quota in the way?"
            waits.append(Waiting(reason="PodsMissing", message=message))
        explained = [wait for wait in waits if wait != UNEXPLAINED]
        return replace((explained or waits)[0], is_partial=True) if waits else view

    def _without_pod(self, now: float) -> WorkerView:
        conditions = self.job.get("status", {}).get("conditions", []) if self.job else []
        true = {condition["type"] for condition in conditions if condition["status"] == "True"}
        if self.job and not true & {"Complete", "Failed"}:
            return UNEXPLAINED
        message = "Its pod is gone." if self.job else "Its Job was deleted."
        return Exited(instance=None, started=now, ended=now, how="disrupted", message=message)


def _age_order(pod: Object | None) -> tuple[str, str]:
    return (pod["metadata"]["creationTimestamp"], pod["metadata"]["uid"]) if pod else ("", "")


def _follows(pod: Object) -> bool:
    return bool(pod["metadata"].get("annotations", {}).get(_INDEX, "0") != "0")
