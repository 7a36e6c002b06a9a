"""`nasop doctor`, on a control plane with no kubelet. The cluster tier has it find all well."""

import json
import os

import yaml

from nasop.client.cluster import Cluster
from nasop.client.doctor import examine, installation
from nasop.store.s3 import S3Store
from tests.api.test_chart import install
from tests.experiments import nasop
from tests.testbed.operator import SECRET, create_secret
from tests.testbed.processes import free_port, until
from tests.testbed.tools import CHART

GPU = "example.com/gpu"  # which no other test asks for


def findings(kube, prometheus=None):
    with Cluster(kube.kubeconfig, None, kube.namespace) as cluster:
        found = dict(examine(cluster, prometheus))
    assert all(each.remedy for each in found.values() if each.result in ("failed", "warning"))
    return {name: f"{each.result}: {each.message} {each.remedy}" for name, each in found.items()}


def expect(kube, check, result, *words):
    """Controllers and admission take a moment to see what a test has changed."""

    def holds():
        text = findings(kube)[check]
        return text.startswith(result) and all(word in text for word in words)

    until(holds, f"{check} to be {result}", 60, lambda: str(findings(kube)))


def on_bucket(s3, endpoint=None):
    return {"storage": {"url": s3.url, "endpoint": endpoint or s3.endpoint, "secretName": SECRET}}


def test_the_command_prints_each_failure_with_its_remedy_and_exits_with_1(kube):
    install(kube)
    done = nasop("doctor", "-n", kube.namespace, env=kube.env, check=False)
    text = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "ok Kubernetes v1." in text
    assert f"failed operator {kube.namespace}/nasop has 0 of 1 replicas ready. See why" in text
    assert "no default StorageClass. Set bundledStore.storageClassName" in text
    assert "failed store The store is down" in text
    assert "unknown Prometheus" in text


def test_a_cluster_that_cannot_be_found_is_bad_input():
    done = nasop("doctor", env={"KUBECONFIG": os.devnull}, check=False)
    assert (done.returncode, done.stdout, "kubeconfig" in done.stderr) == (2, "", True)


def test_an_operator_must_watch_the_namespace_alone_and_be_of_this_version(api, kube, s3):
    expect(kube, "operator", "failed", f"None watches the namespace {kube.namespace}")
    values = on_bucket(s3) | {"watch": {"namespaces": [kube.namespace]}}
    with api.new_namespace() as other:
        install(other, values)
        expect(kube, "version", "ok")
        other.kubectl("label", "deployment/nasop", "--overwrite", "app.kubernetes.io/version=0.0.1")
        expect(kube, "version", "warning", "0.0.1")
        install(kube, values)
        expect(kube, "operator", "failed", "each watch")


def test_the_store_is_tried_with_the_namespaces_keys_and_left_as_it_was(kube, s3):
    install(kube, on_bucket(s3))
    expect(kube, "store", "failed", f"{SECRET} does not exist")
    create_secret(kube, s3)
    expect(kube, "store", "ok", "honours If-None-Match")
    assert s3.keys() == []
    kube.patch("secret", SECRET, {"stringData": {"AWS_SECRET_ACCESS_KEY": "wrong"}})
    expect(kube, "store", "failed", "key")
    refused = findings(kube, f"http://127.0.0.1:{free_port()}")["Prometheus"]
    assert refused.startswith("failed: That address gives no answer")


def test_a_store_that_ignores_the_condition_is_told(kube, s3, monkeypatch):
    install(kube, on_bucket(s3))
    create_secret(kube, s3)
    monkeypatch.setattr(S3Store, "create", lambda self, key, data: self.put(key, data) or True)
    expect(kube, "store", "warning", "operator.replicas")


def test_what_admission_refuses_is_found_by_a_dry_run(kube, s3):
    install(kube, on_bucket(s3))
    expect(kube, "trial pods", "ok")
    kube.kubectl("create", "quota", "team", "--hard=limits.cpu=8,requests.nvidia.com/gpu=0")
    expect(kube, "trial pods", "failed", "must specify limits.cpu", "trial.defaultLimits")
    expect(kube, "quotas", "warning", "requests.nvidia.com/gpu in team")
    install(kube, on_bucket(s3) | {"trial": {"defaultLimits": {"cpu": 2}}})
    expect(kube, "trial pods", "ok")
    assert not kube.items("pods", "nasop.dev/experiment")


def test_a_user_is_told_the_rights_that_are_missing(kube, s3):
    install(kube, on_bucket(s3))
    user, account = kube.derive(service_account="default"), f"{kube.namespace}:default"
    found = findings(user)
    assert found["rights"].startswith("failed: You may not create, get, list")
    assert [found[check][:7] for check in ("operator", "quotas", "GPUs")] == ["unknown"] * 3
    kube.kubectl("create", "role", "own", "--verb=*", "--resource=nasexperiments.nasop.dev")
    kube.kubectl("create", "rolebinding", "own", "--role=own", f"--serviceaccount={account}")
    expect(user, "rights", "warning", "get pods/log")
    kube.kubectl(
        "create", "rolebinding", "edit", "--clusterrole=edit", f"--serviceaccount={account}"
    )
    expect(user, "rights", "ok")
    expect(user, "operator", "failed", "0 of 1")
    expect(user, "CRD", "ok")


def test_gpus_behind_a_taint_or_under_another_name_are_told(kube, s3):
    taint = {"key": "team", "value": "a", "effect": "NoSchedule"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": kube.namespace}}
    node |= {"spec": {"taints": [taint]}, "status": {"capacity": {GPU: 8}}}
    install(kube, on_bucket(s3))
    expect(kube, "GPUs", "warning", "No node offers nvidia.com/gpu", "device plug-in")
    kube.kubectl("create", "--filename=-", stdin=json.dumps(node))
    try:
        expect(kube, "GPUs", "warning", f"If one of {GPU} is a GPU")
        # With no kubelet, the node is also tainted as not ready.
        unready = [
            {"key": f"node.kubernetes.io/{k}", "operator": "Exists"}
            for k in ("not-ready", "unreachable")
        ]
        for value, result, words in (
            ("b", "warning", "team=a:NoSchedule"),
            ("a", "ok", "8 of the 8"),
        ):
            template = {"spec": {"tolerations": [*unready, taint | {"value": value}]}}
            install(kube, on_bucket(s3) | {"trial": {"gpuResource": GPU, "podTemplate": template}})
            expect(kube, "GPUs", result, words)
    finally:
        kube.kubectl("delete", "node", kube.namespace)


def test_the_oldest_kubernetes_is_the_charts_and_an_older_one_fails(kube, monkeypatch):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["kubeVersion"] == ">={}.{}.0-0".format(*installation.OLDEST_KUBERNETES)
    monkeypatch.setattr(installation, "OLDEST_KUBERNETES", (1, 100))
    expect(kube, "Kubernetes", "failed", "Upgrade the cluster to 1.100")
