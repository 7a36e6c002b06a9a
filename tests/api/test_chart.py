"""The chart, as data and on a real API server."""

import json
import re
import shutil

import pytest
import yaml

from tests.testbed.control_plane import ControlPlane
from tests.testbed.kube import Kube, storage_class
from tests.testbed.processes import CommandFailed, run, until
from tests.testbed.prometheus import DASHBOARDS
from tests.testbed.tools import CHART, ROOT, client

BUCKET = {"storage": {"url": "s3://results/nasop"}}
CRD = "nasexperiments.nasop.dev"
CRD_FILE = ROOT / "crds/nasexperiments.yaml"
PERMISSIONS = {
    "nasexperiments.nasop.dev": {"list", "watch"},
    "nasexperiments.nasop.dev/status": {"patch"},
    "jobs.batch": {"list", "watch", "create", "delete"},
    "pods": {"list", "watch", "delete"},
    "pods/log": {"get"},
    "events": {"create", "list"},
    "secrets": {"get"},
    "resourcequotas": {"list"},
}


def render(values=None, release="nasop"):
    command = [client("helm"), "template", release, CHART, "--namespace=lab", "--values=-"]
    output = run(*command, stdin=json.dumps(values or {})).stdout
    return [document for document in yaml.safe_load_all(output) if document]


def of_kind(documents, kind):
    return [document for document in documents if document["kind"] == kind]


def config(values=None):
    (config_map,) = of_kind(render(values), "ConfigMap")
    return json.loads(config_map["data"]["config.json"])


def install(kube, values=None, *, chart=CHART, crd=False):
    values = json.dumps({"crd": {"install": crd}} | (values or {}))
    return kube.helm("upgrade", "--install", "nasop", chart, "--values=-", stdin=values)


def permissions(kube, account, namespace):
    """What an account may do in a namespace, beyond what every account may."""

    def allowed(user):
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectRulesReview",
            "spec": {"namespace": namespace},
        }
        create = ["create", "--filename=-", "--output=json", "--validate=false"]
        identity = f"--as=system:serviceaccount:{kube.namespace}:{user}"
        answer = json.loads(kube.kubectl(*create, identity, stdin=json.dumps(review)).stdout)
        rules = {}
        for rule in answer["status"]["resourceRules"]:
            for group in rule["apiGroups"]:
                for resource in rule["resources"]:
                    name, slash, part = resource.partition("/")
                    key = f"{name}.{group}".rstrip(".") + slash + part
                    rules.setdefault(key, set()).update(rule["verbs"])
        return rules

    everyone = allowed("nobody")
    return {key: verbs for key, verbs in allowed(account).items() if everyone.get(key) != verbs}


@pytest.fixture
def lab(api):
    with api.new_namespace() as inside:
        yield inside
        inside.helm("uninstall", "nasop", "--ignore-not-found")


def test_helm_lint_finds_nothing():
    assert "0 chart(s) failed" in run(client("helm"), "lint", "--strict", CHART).stdout


def test_with_no_values_the_operator_watches_its_namespace_and_uses_the_bundled_store():
    assert config() == {
        "name": "lab/nasop",
        "namespaces": ["lab"],
        "port": 8080,
        "url": "http://nasop.lab.svc:8080",
        "storage": {
            "url": "s3://nasop",
            "endpoint": "http://nasop-store.lab.svc:8333",
            "region": "us-east-1",
            "secretName": "nasop-store",
            "allowedEndpoints": [],
            "createBucket": True,
            "namespace": "lab",
            "perNamespace": {},
        },
        "trial": {
            "image": "nasop-trial:0.1.0",
            "imagePullPolicy": None,
            "helperImage": "nasop:0.1.0",
            "helperPullPolicy": "IfNotPresent",
            "gpuResource": "nvidia.com/gpu",
            "podTemplate": {},
        },
    }


def test_the_chart_holds_the_generated_crd():
    (crd,) = of_kind(render(), "CustomResourceDefinition")
    assert crd["spec"] == yaml.safe_load(CRD_FILE.read_text())["spec"]


def test_a_bucket_replaces_the_bundled_store():
    tenants = {"team-a": {"url": "s3://team-a", "secretName": "keys"}}
    values = {"watch": {"all": True}, "storage": BUCKET["storage"] | {"perNamespace": tenants}}
    assert config(values)["namespaces"] == []
    assert config(values)["storage"] == {
        "url": "s3://results/nasop",
        "endpoint": None,
        "region": None,
        "secretName": None,
        "allowedEndpoints": [],
        "createBucket": False,
        "namespace": None,
        "perNamespace": tenants,
    }
    assert not [d for d in render(values) if "store" in d["metadata"]["name"]]


def test_the_bundled_store_takes_an_existing_secret():
    values = {"bundledStore": {"existingSecret": "my-keys"}}
    assert config(values)["storage"]["secretName"] == "my-keys"
    assert [s["metadata"]["name"] for s in of_kind(render(values), "Secret")] == ["nasop-store-tls"]


def test_pull_secrets_and_the_service_account_join_the_trial_template():
    own = {"spec": {"nodeSelector": {"pool": "gpu"}, "imagePullSecrets": [{"name": "other"}]}}
    trial = {"serviceAccount": {"create": True}, "podTemplate": own}
    assert config({"imagePullSecrets": ["registry"], "trial": trial})["trial"]["podTemplate"] == {
        "spec": {
            "nodeSelector": {"pool": "gpu"},
            "imagePullSecrets": [{"name": "registry"}, {"name": "other"}],
            "serviceAccountName": "nasop-trial",
        }
    }


def test_trials_get_their_service_account_in_every_watched_namespace():
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/trials"}
    trial = {"serviceAccount": {"create": True, "annotations": role}}
    documents = render(BUCKET | {"watch": {"namespaces": ["a", "123"]}, "trial": trial})
    accounts = [account["metadata"] for account in of_kind(documents, "ServiceAccount")]
    trials = {a["namespace"]: a["annotations"] for a in accounts if a["name"] == "nasop-trial"}
    assert trials == {"a": role, "123": role}


def test_a_change_to_the_config_restarts_the_operator_alone():
    def pods(values):
        deployments = of_kind(render(values), "Deployment")
        return {d["metadata"]["name"]: d["spec"]["template"] for d in deployments}

    before, after = pods({}), pods({"trial": {"gpuResource": "amd.com/gpu"}})
    assert before["nasop"] != after["nasop"]
    assert before["nasop-store"] == after["nasop-store"]


def test_the_longest_release_name_gives_valid_service_names():
    names = [s["metadata"]["name"] for s in of_kind(render(release="x" * 53), "Service")]
    assert len(set(names)) == 2
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"storge": {}}, "storge"),
        ({"storage": {"bucket": "results"}}, "bucket"),
        ({"storage": {"url": "results"}}, "storage/url"),
        ({"storage": {"perNamespace": {"lab": {"secretName": "keys"}}}}, "url"),
        ({"storage": {"secretName": "keys"}}, "storage.secretName needs storage.url"),
        ({"storage": {"perNamespace": {"a": {"url": "s3://a"}}}}, "names a, which is not in"),
        ({"sharing": {"perNamespace": {"lba": {"gpus": 1}}}}, "sharing.perNamespace names lba"),
        ({"trial": {"defaultRequests": {"memory": "1GB"}}}, "defaultRequests/memory"),
        ({"watch": {"all": True, "namespaces": ["lab"]}}, "exclude each other"),
        ({"watch": {"namespaces": ["a"]}}, "the bundled store serves only the namespace lab"),
        ({"trial": {"serviceAccount": {"annotations": {"a": "b"}}}}, "create=true"),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, complaint):
    with pytest.raises(CommandFailed, match=complaint):
        render(values)


def test_the_pods_pass_the_restricted_standard(lab):
    assert "PodSecurity" not in install(lab).stderr
    lab.until(lambda: len(lab.items("pods")) == 2, "both pods to be admitted")


def test_the_operator_gets_exactly_its_permissions_in_its_own_namespace(lab):
    install(lab)
    until(lambda: permissions(lab, "nasop", lab.namespace), "the role to take effect")
    assert permissions(lab, "nasop", lab.namespace) == PERMISSIONS
    assert permissions(lab, "nasop", "default") == {}


def test_a_list_of_namespaces_gives_permissions_in_those_alone(api, lab):
    with api.new_namespace() as tenant:
        install(lab, BUCKET | {"watch": {"namespaces": [tenant.namespace]}})
        until(lambda: permissions(lab, "nasop", tenant.namespace), "the role to take effect")
        assert permissions(lab, "nasop", tenant.namespace) == PERMISSIONS
        assert permissions(lab, "nasop", lab.namespace) == {}


def test_releases_of_one_name_can_each_watch_all_namespaces(api, lab):
    with api.new_namespace() as other:
        for kube in (lab, other):
            install(kube, {"watch": {"all": True}})
        other.helm("uninstall", "nasop")
    assert permissions(lab, "nasop", "default") == PERMISSIONS


def test_generated_keys_and_the_volume_outlast_an_upgrade_and_a_reinstall(lab):
    def kept():
        claim = lab.get("persistentvolumeclaim", "nasop-store")["metadata"]
        return lab.get("secret", "nasop-store")["data"], claim["uid"], "deletionTimestamp" in claim

    install(lab)
    first = kept()
    install(lab, {"image": "nasop:next"})
    assert kept() == first
    lab.helm("uninstall", "nasop")
    install(lab)
    assert kept() == first


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """A control plane of its own, because other tests own the CRD on the shared one."""
    with ControlPlane(tmp_path_factory.mktemp("api")) as up:
        yield up


@pytest.fixture
def kube(plane):
    yield (kube := Kube(plane.kubeconfig))
    kube.helm("uninstall", "nasop", "--ignore-not-found")
    kube.kubectl("delete", "crd,storageclass,pvc,pv", "--all")


def test_the_crd_may_be_applied_with_kubectl_before_or_after_the_chart(kube):
    kube.apply(CRD_FILE)
    assert "does not update it" in install(kube, BUCKET, crd=True).stdout
    install(kube, BUCKET, crd=True)
    kube.helm("uninstall", "nasop")
    kube.kubectl("delete", "crd", CRD)

    assert "does not update it" not in install(kube, BUCKET, crd=True).stdout
    kube.apply(CRD_FILE)
    assert "does not update it" not in install(kube, BUCKET, crd=True).stdout


def test_a_claim_that_nothing_would_bind_is_refused_with_the_value_to_set(kube):
    def refusal(name=""):
        values = json.dumps({"bundledStore": {"storageClassName": name}})
        trying = "install", "nasop", CHART, "--values=-", "--dry-run=server"
        return kube.helm(*trying, stdin=values, check=False).stderr

    assert re.search("no default StorageClass. Set bundledStore.storageClassName.*none", refusal())
    kube.apply(storage_class("gp2"))
    assert (
        "no StorageClass gp3. Set bundledStore.storageClassName (the cluster has: gp2)"
        in refusal("gp3")
    )
    assert refusal("gp2") == ""
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Ti"},
        "storageClassName": "gp3",
    }
    head = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "by-hand"}}
    kube.apply(head | {"spec": volume | {"hostPath": {"path": "/unused"}}})
    assert (refusal("gp3"), bool(refusal())) == ("", True)
    kube.apply(storage_class("gp2", is_default=True))
    assert refusal() == ""


def test_with_platform_user_ids_no_pod_names_one_and_all_are_admitted(lab):
    assert "PodSecurity" not in install(lab, {"platformUserIds": True}).stderr
    pods = [each["spec"]["template"]["spec"] for each in lab.items("deployments")]
    assert [set(pod["securityContext"]) for pod in pods] == [{"runAsNonRoot", "seccompProfile"}] * 2
    assert config({"platformUserIds": True})["trial"]["platformUserIds"] is True


def test_an_upgrade_updates_the_crd_and_an_uninstall_keeps_it(kube, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "chart")
    without_short_name = yaml.safe_load((CHART / "files/nasexperiments.yaml").read_text())
    del without_short_name["spec"]["names"]["shortNames"]
    (older / "files/nasexperiments.yaml").write_text(json.dumps(without_short_name))

    install(kube, BUCKET, chart=older, crd=True)
    assert "shortNames" not in kube.get("crd", CRD)["spec"]["names"]
    install(kube, BUCKET, crd=True)
    assert kube.get("crd", CRD)["spec"]["names"]["shortNames"] == ["nasx"]

    kube.kubectl("create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada")
    for verb in ("create", "list"):
        can = ("auth", "can-i", verb, CRD, "--as=ada")
        until(lambda can=can: kube.succeeds(*can), f"an editor to be allowed to {verb}")

    kube.helm("uninstall", "nasop")
    assert kube.get("deployment", "nasop") is None
    assert "deletionTimestamp" not in kube.get("crd", CRD)["metadata"]
    install(kube, BUCKET, crd=True)


def test_monitoring_is_rendered_only_when_asked_for_and_finds_the_operator():
    assert {"ServiceMonitor", "PrometheusRule"}.isdisjoint(each["kind"] for each in render())
    wanted = {"enabled": True, "labels": {"release": "stack"}}
    parts = dict.fromkeys(["serviceMonitor", "alerts", "dashboards"], wanted)
    documents = render({"monitoring": parts, "watch": {"namespaces": ["lab", "b"]}})

    [monitor], [rule] = (of_kind(documents, kind) for kind in ("ServiceMonitor", "PrometheusRule"))
    selector, [endpoint] = monitor["spec"]["selector"]["matchLabels"], monitor["spec"]["endpoints"]
    services = of_kind(documents, "Service")
    [service] = [s for s in services if selector.items() <= s["metadata"]["labels"].items()]
    assert (service["spec"]["ports"][0]["name"], True) == (
        endpoint["port"],
        endpoint["honorLabels"],
    )
    assert (
        monitor["metadata"]["labels"]["release"] == rule["metadata"]["labels"]["release"] == "stack"
    )
    assert 'namespace=~"lab|b"' in rule["spec"]["groups"][0]["rules"][0]["expr"]
    maps = [
        m for m in of_kind(documents, "ConfigMap") if "grafana_dashboard" in m["metadata"]["labels"]
    ]
    assert [text for m in maps for text in m["data"].values()] == [
        f.read_text() for f in DASHBOARDS
    ]
