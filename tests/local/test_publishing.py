"""The GitHub workflow, and its publishing script with no real builder or registry."""

import json
import os
import re
import tomllib

import pytest
import yaml

from tests.testbed.processes import run
from tests.testbed.tools import ROOT, client, tool

WORKFLOW, PUBLISH = ROOT / ".github/workflows/ci.yaml", ROOT / ".github/publish"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
PACKAGES = "registry.invalid/team/nas"
DOCKER = """#!/bin/sh
echo "$*" >>"$CALLS"
case "$*" in *"${BROKEN:-nothing}"*) exit 1 ;; esac
"""
HELM = """#!/bin/sh
[ "$1" = push ] || exec "$REAL_HELM" "$@"
echo "push $3" >>"$CALLS"
cp "$2" "$CALLS.tgz"
"""


@pytest.fixture
def publish(tmp_path):
    for name, script in ("docker", DOCKER), ("helm", HELM), ("calls", ""):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    env = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "CALLS": str(tmp_path / "calls"),
        "REAL_HELM": str(client("helm")),
    }

    def publish(tag, **more):
        done = run(PUBLISH, "registry.invalid/Team/NAS", tag, env=env | more, check=False)
        calls = (tmp_path / "calls").read_text()
        return done, re.findall(r"(?m)(?:^push|--push --tag) (\S+)", calls)

    return publish


def test_the_linters_find_nothing():
    run(tool("actionlint"), "-shellcheck", tool("shellcheck"), WORKFLOW)
    run(tool("shellcheck"), PUBLISH, ROOT / "trial_image/install-torch.sh")


def test_only_a_tested_tag_may_write_and_only_packages():
    workflow = yaml.safe_load(WORKFLOW.read_text())
    assert workflow["permissions"] == {}
    [(job, right)] = (
        (job, right)
        for job in workflow["jobs"].values()
        for right, level in job["permissions"].items()
        if level == "write"
    )
    assert (right, job["needs"], job["if"]) == ("packages", "test", "github.ref_type == 'tag'")


def test_the_published_chart_runs_the_images_that_were_pushed_before_it(publish, tmp_path):
    done, pushed = publish(f"v{VERSION}")
    assert done.returncode == 0, done.stderr
    operator, trial = f"{PACKAGES}/nasop:{VERSION}", f"{PACKAGES}/nasop-trial:{VERSION}"
    assert pushed == [operator, trial, f"oci://{PACKAGES}/charts"]
    calls = (tmp_path / "calls").read_text()
    assert f"--tag {trial} --file trial_image/Dockerfile" in calls
    assert calls.count("--platform linux/amd64,linux/arm64 --push") == 2

    text = run(client("helm"), "template", "nasop", tmp_path / "calls.tgz").stdout
    [config] = (each for each in yaml.safe_load_all(text) if each and each["kind"] == "ConfigMap")
    assert json.loads(config["data"]["config.json"])["trial"]["image"] == trial
    assert f'image: "{operator}"' in text
    assert set(re.findall(rf'"(\S+:{re.escape(VERSION)})"', text)) == {operator, trial}


def test_a_tag_of_another_version_publishes_nothing(publish):
    done, pushed = publish("v99.0.0")
    assert (done.returncode, pushed) == (1, [])
    assert "The tag is for 99.0.0, but pyproject.toml" in done.stderr


def test_an_image_that_does_not_build_publishes_nothing(publish):
    done, pushed = publish(f"v{VERSION}", BROKEN="trial_image/Dockerfile")
    assert (done.returncode, pushed) == (1, [])
