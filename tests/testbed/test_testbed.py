"""The test bed's own promises, on which the fault tests rest."""

import dataclasses
import os
import socket
import ssl
import subprocess
import tomllib

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.testbed.faults import FaultProxy
from tests.testbed.tools import ROOT, client


def test_every_dependency_has_a_pin_that_it_admits():
    def requirements(name):
        lines = (ROOT / "requirements" / name).read_text().splitlines()
        return [Requirement(line) for line in lines if not line.startswith("#")]

    pins = {canonicalize_name(pin.name): pin for pin in requirements("constraints.txt")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    for wanted in [Requirement(line) for group in groups for line in group] + requirements(
        "dev.txt"
    ):
        name = canonicalize_name(wanted.name)
        assert name in pins, f"pin {name} in requirements/constraints.txt"
        assert str(pins[name].specifier).removeprefix("==") in wanted.specifier


def test_limited_keys_open_their_prefix_alone(s3, s3_server):
    tenant = s3_server.limited_to(s3, "team-a")
    tenant.write("team-a/result", b"1")
    assert tenant.keys("team-a/") == ["team-a/result"]
    with pytest.raises(ClientError, match="AccessDenied"):
        tenant.write("team-b/result", b"1")


def test_the_proxy_fails_s3_on_demand(s3):
    with FaultProxy(s3.endpoint) as proxy:
        through = dataclasses.replace(s3, endpoint=proxy.url)
        through.write("a b/c+d", b"\xff" * 3_000_000)
        proxy.answer(503)
        with pytest.raises(ClientError, match="503"):
            through.read("a b/c+d")
        proxy.go_down()
        with pytest.raises(EndpointConnectionError):
            through.read("a b/c+d")
        proxy.heal()
        assert through.read("a b/c+d") == b"\xff" * 3_000_000
        head = through.client().head_object(Bucket=s3.bucket, Key="a b/c+d")
        assert head["ContentLength"] == 3_000_000


def test_a_seed_fixes_which_requests_the_proxy_refuses(s3):
    with FaultProxy(s3.endpoint) as proxy:
        through = dataclasses.replace(s3, endpoint=proxy.url).client()

        def status():
            try:
                return through.list_buckets()["ResponseMetadata"]["HTTPStatusCode"]
            except ClientError as error:
                return error.response["ResponseMetadata"]["HTTPStatusCode"]

        rounds = []
        for _ in range(2):
            proxy.answer(429, share=0.5, seed=1)
            rounds.append([status() for _ in range(12)])
    assert rounds[0] == rounds[1]
    assert set(rounds[0]) == {200, 429}


def test_the_proxy_cuts_a_connection_that_was_yet_to_shake_hands(api):
    with FaultProxy.to_api(api) as proxy:
        host, port = proxy.url.removeprefix("https://").split(":")
        plain = socket.create_connection((host, int(port)), timeout=60)
        api.derive(server=proxy.url).kubectl("version")  # so the one before has been accepted
        proxy.go_down()
        trust = ssl.create_default_context(cafile=api.authority)
        with trust.wrap_socket(plain, server_hostname=host) as late:
            late.sendall(b"GET /version HTTP/1.1\r\nHost: api\r\n\r\n")
            assert late.recv(100) == b""


def test_the_proxy_streams_a_watch_and_cuts_it(api):
    with api.new_namespace() as inside, FaultProxy.to_api(api) as proxy:
        path = f"/api/v1/namespaces/{inside.namespace}/secrets?watch=true"
        env = os.environ | inside.derive(server=proxy.url).env
        command = [client("kubectl"), "get", f"--raw={path}"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as watch:
            try:
                for name in ("first", "second"):
                    inside.kubectl("create", "secret", "generic", name)
                    assert name in watch.stdout.readline()
                proxy.go_down()
                assert watch.wait(60) != 0
            finally:
                watch.kill()
