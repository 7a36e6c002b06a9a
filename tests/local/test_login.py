"""Finding a cluster and logging in, beside the real kubectl, against servers that take notes."""

import asyncio
import base64
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiohttp import web

from nasop.backends.kubernetes import kubeconfig as kubeconfigs
from nasop.backends.kubernetes.api import Api, ApiError, path_of
from nasop.backends.kubernetes.kubeconfig import Cluster
from nasop.backends.kubernetes.transport import proxy_for
from tests.testbed.processes import run
from tests.testbed.tools import client

V1 = "client.authentication.k8s.io/v1"
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


class Noting(BaseHTTPRequestHandler):
    """Answers with who asked for what. As a proxy, it leads to loopback alone."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        peer = getattr(self.connection, "getpeercert", dict)() or {}
        note = {
            "path": self.path.partition("?")[0],
            "authorization": self.headers["Authorization"],
            "certificate": peer and peer["subject"][0][0][1],
            "as": sorted(f"{k.lower()}={v}" for k, v in self.headers.items() if "Impers" in k),
        }
        is_refused = any(str(note[key]) in self.server.refused for key in note)
        self.server.notes.append(note)
        body = json.dumps({"message": "Unauthorized"} if is_refused else note).encode()
        self.send_response_only(401 if is_refused else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.notes.append(self.path)
        self.send_response_only(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            other = {far: self.connection, self.connection: far}
            while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Noting) as server:
        server.notes, server.refused, server.handle_error = [], set(), lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """The authorities have no key usage, like those of some older clusters."""
    folder = tmp_path_factory.mktemp("keys")
    leaf = "-CA middle.crt -CAkey middle.key -addext basicConstraints=CA:FALSE"
    for name, more in {
        "root": "",
        "middle": "-CA root.crt -CAkey root.key",
        "server": f"{leaf} -addext subjectAltName=IP:127.0.0.1,DNS:cluster.test",
        "ann": leaf,
        "bob": leaf,
    }.items():
        new = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        files = f"-keyout {name}.key -out {name}.crt -subj /CN={name}"
        run("openssl", *f"{new} {files} {more}".split(), cwd=folder)
    for name in "server", "ann", "bob":
        with (folder / f"{name}.crt").open("a") as chain:
            chain.write((folder / "middle.crt").read_text())
    return folder


@pytest.fixture
def server(keys):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "root.crt")
    tls.verify_mode, tls.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_DEFAULT
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    with serving(tls) as server:
        yield server


@pytest.fixture
def write(tmp_path, keys, server, monkeypatch):
    """Writes a kubeconfig whose context, cluster and user all have one name, and uses it."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))

    def write(file="config", name="it", user=None, cluster=None, namespace="team", **changes):
        where = {"server": server.url, "certificate-authority": str(keys / "root.crt")}
        context = {"cluster": name, "user": name, "namespace": namespace}
        document = {
            "clusters": [{"name": name, "cluster": where | (cluster or {})}],
            "users": [{"name": name, "user": user or {"token": file}}],
            "contexts": [{"name": name, "context": context}],
            "current-context": name,
        } | {key.replace("_", "-"): value for key, value in changes.items()}
        (path := tmp_path / file).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    return write


def ask(times=1, between=lambda: None, **where):
    """What the server saw of each request."""

    async def main():
        api, notes = await Api.connect(**where), []
        try:
            for _ in range(times):
                notes.append(await api.call("GET", path_of("pods", api.namespace)))
                between()
        finally:
            await api.close()
        return notes

    return asyncio.run(main())


def kubectl(*arguments):
    return run(client("kubectl"), *arguments, stdin="", check=False)


def as_kubectl_does(*options, **where):
    """What the server saw, which must be the same from both."""
    view = kubectl("config", "view", "--minify", "-o=jsonpath={..namespace}", *options)
    theirs = kubectl("get", "--raw", path_of("pods", view.stdout or "default"), *options)
    assert theirs.returncode == 0, theirs.stderr
    note = json.loads(theirs.stdout)
    assert ask(**where) == [note]
    return note


def plugin(folder, *statuses, before="", **settings):
    """A user whose plug-in gives these in turn, and counts its runs in the file `runs`."""
    for number, status in enumerate(statuses, 1):
        answer = {"apiVersion": V1, "kind": "ExecCredential", "status": status}
        (folder / f"answer-{number}").write_text(json.dumps(answer))
    (script := folder / "log-in").write_text(
        f'#!/bin/sh -f\ncd "{folder}"\n{before}\necho $KUBERNETES_EXEC_INFO $* $MINE >>runs\n'
        "cat answer-$(wc -l <runs)\n"
    )
    script.chmod(0o755)
    named = {"command": "./log-in", "apiVersion": V1, "interactiveMode": "IfAvailable"}
    return {"exec": named | settings}


def runs(folder):
    return (folder / "runs").read_text().splitlines()


@pytest.mark.parametrize(
    ("listed", "namespace", "token"),
    [
        ("a:b", "of-a", "a"),
        ("b:a", "of-b", "b"),
        ("missing::empty:undecided:b:a:b", "of-b", "b"),
        ("rival:a", "default", "rival"),  # nothing of a later entry is mixed in
        ("choice:a:b", "of-b", "b"),
    ],
)
def test_files_are_merged_as_by_kubectl(write, tmp_path, monkeypatch, listed, namespace, token):
    for name in "a", "b":
        write(name, name, namespace=f"of-{name}")
    write("undecided", "c", current_context="")
    write("rival", "a", namespace=None)
    write("choice", current_context="b", clusters=None, users=None, contexts=None)
    (tmp_path / "empty").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", listed)
    note = as_kubectl_does()
    assert (note["path"], note["authorization"]) == (path_of("pods", namespace), f"Bearer {token}")


def test_the_options_outrank_the_variable(write, monkeypatch):
    a, b = write("a", "a"), write("b", "b")
    monkeypatch.setenv("KUBECONFIG", f"{a}:{b}")
    assert as_kubectl_does("--context=b", context="b")["authorization"] == "Bearer b"
    assert as_kubectl_does(f"--kubeconfig={b}", kubeconfig=b)["authorization"] == "Bearer b"


def test_a_path_starts_at_the_file_that_names_it(write, keys, tmp_path, monkeypatch):
    mine = {"client-certificate": "ann.crt", "client-key": "ann.key", "tokenFile": "token"}
    user = write("home/config", user=mine | {"token": "older"}, clusters=[])
    cluster = write("team/config", cluster={"certificate-authority": "root.crt"})
    for path in "home/ann.crt", "home/ann.key", "team/root.crt":
        (tmp_path / path).write_bytes((keys / path[5:]).read_bytes())
    (tmp_path / "home/token").write_text("from-file\n")
    monkeypatch.setenv("KUBECONFIG", f"{user}:{cluster}")
    note = as_kubectl_does()
    assert (note["certificate"], note["authorization"]) == ("ann", "Bearer from-file")


def test_a_pod_uses_its_own_account_only_without_a_kubeconfig(
    write, server, keys, tmp_path, monkeypatch
):
    own = {"token": "own", "namespace": "home", "ca.crt": (keys / "root.crt").read_text()}
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kubeconfigs, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    default = write(".kube/config")
    monkeypatch.delenv("KUBECONFIG")
    assert ask()[0]["authorization"] == "Bearer .kube/config"

    def rotate():
        (tmp_path / "token").write_text("rotated")
        server.refused.add("Bearer own")

    default.unlink()
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(os, "getuid", lambda: 1_999_999_999)  # as in a pod: no name, no home
    notes = ask(2, rotate)
    assert [note["authorization"] for note in notes] == ["Bearer own", "Bearer rotated"]
    assert notes[0]["path"] == path_of("pods", "home")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("users: [{name: a, user: {token: hidden}", "is not YAML .line 1"),
        ("users: [{name: a, user: {token: [hidden]}}]", "users.0.user.token: .* string"),
        ("users: [{name: a}, {name: a}]", 'the name "a" twice'),
        ("current-context: gone", 'no context "gone"'),
    ],
)
def test_a_bad_file_is_named_and_never_passed_over(write, tmp_path, monkeypatch, text, cause):
    (bad := tmp_path / "bad").write_text(text)
    monkeypatch.setenv("KUBECONFIG", f"{bad}:{write()}")
    assert kubectl("get", "--raw=/").returncode == 1
    with pytest.raises(ApiError, match=cause) as raised:
        ask()
    assert str(bad) in str(raised.value)
    assert "hidden" not in str(raised.value)


def test_other_kinds_of_user_are_as_with_kubectl(write, tmp_path):
    write(user={"username": "ann", "password": "secret"})
    assert as_kubectl_does()["authorization"].startswith("Basic ")
    others = {"as": "bob", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": {"a/b": ["c"]}}
    write(user={"token": "t"} | others)
    assert len(as_kubectl_does()["as"]) == 5
    write(user={"token": "t"} | plugin(tmp_path, {"token": "unused"}))
    assert as_kubectl_does()["authorization"] == "Bearer t"
    assert not (tmp_path / "runs").exists()


def test_the_oidc_provider_still_works(write, server):
    token = "e30." + base64.b64encode(b'{"exp": 32000000000 }').decode() + ".e30"
    config = {"id-token": token, "client-id": "it", "idp-issuer-url": server.url}
    write(user={"auth-provider": {"name": "oidc", "config": config}})
    assert as_kubectl_does()["authorization"] == f"Bearer {token}"


def test_no_token_is_sent_in_the_clear(write):
    with serving() as plain:
        write(cluster={"server": plain.url})
        assert as_kubectl_does()["authorization"] is None


def test_a_plugin_is_told_what_kubectl_tells_it(write, tmp_path):
    given = {"args": ["--for", "me"], "env": [{"name": "MINE", "value": "too"}]}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    write(
        user=plugin(tmp_path, *[{"token": "t"}] * 2, provideClusterInfo=True, **given),
        cluster={"tls-server-name": "cluster.test", "extensions": [extension]},
    )
    assert as_kubectl_does()["authorization"] == "Bearer t"
    theirs, ours = (json.loads(line.removesuffix("--for me too")) for line in runs(tmp_path))
    assert ours == theirs


def test_a_token_is_fetched_again_when_it_expires_or_is_refused(write, server, tmp_path):
    expiries = {"old": PAST, "new": FUTURE, "newest": FUTURE}
    statuses = [{"token": name, "expirationTimestamp": time} for name, time in expiries.items()]
    write(user=plugin(tmp_path, *statuses))
    notes = ask(4, lambda: len(server.notes) == 2 and server.refused.add("Bearer new"))
    assert [note["authorization"][7:] for note in notes] == ["new", "new", "newest", "newest"]
    assert len(runs(tmp_path)) == 3


def test_a_plugins_new_certificate_gets_new_connections(write, server, keys, tmp_path):
    parts = {"clientCertificateData": "crt", "clientKeyData": "key"}
    statuses = [
        {key: (keys / f"{name}.{suffix}").read_text() for key, suffix in parts.items()}
        for name in ("ann", "bob")
    ]
    write(user=plugin(tmp_path, *statuses))
    notes = ask(2, lambda: server.refused.add("ann"))
    assert [note["certificate"] for note in notes] == ["ann", "bob"]


def test_requests_that_are_refused_together_log_in_once(write, server, tmp_path):
    write(user=plugin(tmp_path, {"token": "a"}, {"token": "b"}))
    server.refused.add("Bearer a")

    async def main():
        api = await Api.connect()
        await asyncio.gather(*(api.call("GET", "/") for _ in range(5)))
        await api.close()

    asyncio.run(main())
    assert len(runs(tmp_path)) == 2


def test_a_web_socket_logs_in_again_too(write, keys, tmp_path):
    async def answer(request):
        if request.headers["Authorization"] != "Bearer b":
            raise web.HTTPUnauthorized
        await (opened := web.WebSocketResponse(protocols=["v4"])).prepare(request)
        await opened.send_str(f"{opened.ws_protocol} {request.path_qs}")
        await opened.receive()
        return opened

    async def main():
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(keys / "server.crt", keys / "server.key")
        loop = asyncio.get_running_loop()
        async with await loop.create_server(web.Server(answer), "127.0.0.1", 0, ssl=tls) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            user = plugin(tmp_path, {"token": "a"}, {"token": "b"})
            write(user=user, cluster={"server": url, "tls-server-name": "cluster.test"})
            api = await Api.connect()
            async with api.socket("/forward", "v4", ports=80) as opened:
                text = await opened.receive_str()
            await api.close()
        return text

    assert asyncio.run(main()) == "v4 /forward?ports=80"


def test_a_refusal_that_lasts_is_an_error(write, server, tmp_path):
    write(user=plugin(tmp_path, {"token": "a"}, {"token": "b"}))
    server.refused |= {"Bearer a", "Bearer b"}
    with pytest.raises(ApiError, match="Unauthorized"):
        ask()
    assert len(server.notes) == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"before": "echo Your session is over. >&2; exit 3"}, "failed with exit status 3"),
        ({"before": "echo Hello; exit"}, "printed no ExecCredential"),
        ({}, "gave neither a token nor"),
        ({"command": "./absent", "installHint": "Ask for it."}, "cannot be run: .*\nAsk for it."),
        ({"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
def test_a_plugins_failure_is_shown(write, server, tmp_path, capfd, settings, cause):
    write(user=plugin(tmp_path, {}, **settings))
    with pytest.raises(ApiError, match=f"cannot log in: the login plug-in .* {cause}"):
        ask()
    assert capfd.readouterr().err == ("Your session is over.\n" if "3" in cause else "")
    assert server.notes == []


def test_a_plugin_can_ask_at_the_terminal(write, server, tmp_path):
    prompt = 'printf "Code: " >&2; read code; sed -i "s/CODE/$code/" answer-1'
    write(user=plugin(tmp_path, {"token": "CODE"}, before=prompt))
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "nasop", "list"]
    with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE, text=True) as process:
        shown = process.stderr.read(6)  # before the answer, which it waits for
        os.write(keyboard, b"4711\n")
        assert (shown, process.stderr.read()) == ("Code: ", "There are no experiments.\n")
    os.close(keyboard)
    os.close(terminal)
    assert server.notes[0]["authorization"] == "Bearer 4711"
    assert '"interactive": true' in runs(tmp_path)[0]


def test_a_netrc_entry_leaves_the_token_alone(write, tmp_path):
    write()
    (tmp_path / ".netrc").write_text("default login ann password secret\n")
    assert as_kubectl_does()["authorization"] == "Bearer config"


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_named", "is_proxied"),
    [
        ("0.0.0.0", "10.0.0.0/8", False, True),  # leads to loopback, but does not count as it
        ("0.0.0.0", "other.test, 0.0.0.0/8", False, False),
        ("127.0.0.1", "", False, False),
        ("127.0.0.1", "*", True, True),
    ],
)
def test_a_proxy_is_used_as_by_kubectl(
    write, server, monkeypatch, host, no_proxy, is_named, is_proxied
):
    with serving() as proxy:
        where = {
            "server": f"https://{host}:{server.server_port}",
            "tls-server-name": "cluster.test",
        }
        write(cluster=where | ({"proxy-url": proxy.url} if is_named else {}))
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        as_kubectl_does()
        assert len(proxy.notes) == 2 * is_proxied


NO_PROXY = [
    ("api.corp.test", "corp.test", True),
    ("corp.test", "CORP.test", True),
    ("api.corp.test", "*.corp.test", True),
    ("corp.test", ".corp.test", False),
    ("acorp.test", "corp.test", False),
    ("api.corp.test:6443", "corp.test:6443", True),
    ("api.corp.test", "corp.test:6443", False),
    ("api.corp.test", "a.test,*", True),
    ("10.1.2.3", "10.1.9.9/16", True),
    ("10.1.2.3", "10.1.2.3:443", True),
    ("10.1.2.3", "2.3", False),
    ("[fd00::1]", "10.0.0.0/8,fd00::/8", True),
    ("[fd00::1]:6443", "[fd00::1]:6443", True),
    ("localhost", "", True),
]


@pytest.mark.parametrize(("host", "no_proxy", "is_direct"), NO_PROXY)
def test_no_proxy_has_gos_meaning(host, no_proxy, is_direct):
    env = {"https_proxy": "http://127.0.0.1:1", "no_proxy": no_proxy}
    assert (proxy_for(Cluster(server=f"https://{host}"), env) is None) == is_direct


@pytest.mark.parametrize("authority", ["root.crt", "middle.crt"])
def test_an_authority_that_kubectl_accepts_is_accepted(write, keys, monkeypatch, authority):
    def strict(*given, default=ssl.create_default_context, **options):  # as from Python 3.13 on
        context = default(*given, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    data = base64.b64encode((keys / authority).read_bytes()).decode()
    write(cluster={"certificate-authority": None, "certificate-authority-data": data})
    as_kubectl_does()


@pytest.mark.parametrize("wrong", [{"certificate-authority": None}, {"tls-server-name": "b.test"}])
def test_a_server_that_kubectl_refuses_is_refused(write, server, wrong):
    write(cluster=wrong)
    assert "certificate" in kubectl("get", "--raw=/").stderr
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        ask()
    assert server.notes == []
