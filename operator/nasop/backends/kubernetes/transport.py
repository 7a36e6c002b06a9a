"""HTTP sessions that reach a cluster as kubectl does: its certificates, proxy and headers."""

import ipaddress
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import aiohttp
from yarl import URL

from nasop.backends.kubernetes.kubeconfig import Cluster, KubeconfigError, Target, User, content_of


def open_session(target: Target, certificate: bytes) -> aiohttp.ClientSession:
    """It reads no `.netrc`, whose entry would displace the token. Raises KubeconfigError."""
    cluster = target.cluster

    async def name_server(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = cluster.tls_server_name
        return await send(request)

    proxy, tls = proxy_for(cluster, os.environ), _tls(cluster, certificate)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),  # each program's log holds a connection
        headers=[("User-Agent", "nasop"), *_impersonation(target.user)],
        proxy=proxy,
        middlewares=[name_server] if cluster.tls_server_name else [],
        read_bufsize=1 << 21,
    )


def proxy_for(cluster: Cluster, env: Mapping[str, str]) -> URL | None:
    """By Go's rules. Python's know no address ranges, and send loopback through the proxy too."""
    try:
        server, given = URL(cluster.server), cluster.proxy_url
        if not given and not _is_direct(server, env.get("NO_PROXY") or env.get("no_proxy", "")):
            name = f"{server.scheme}_proxy"
            given = env.get(name.upper()) or env.get(name, "")
        proxy = URL(given if "://" in given else f"http://{given}") if given else None
    except ValueError:
        raise KubeconfigError("the address of the server or of its proxy is no URL") from None
    if proxy and proxy.scheme not in ("http", "https"):
        raise KubeconfigError(f"the proxy must be http:// or https://, not {proxy.scheme}://")
    return proxy


def _is_direct(server: URL, no_proxy: str) -> bool:
    host, address = server.raw_host or "", None
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in filter(None, map(str.strip, no_proxy.lower().split(","))):
        if entry == "*":
            return True
        if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]+)", entry):
            if int(with_port[3]) != server.port:
                continue
            entry = with_port[1] or with_port[2]
        if address:
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
        elif host == entry or host.endswith("." + re.sub(r"^\*?\.", "", entry)):
            return True
    return False


def _tls(cluster: Cluster, certificate: bytes) -> ssl.SSLContext:
    authority = content_of(cluster.certificate_authority_data, cluster.certificate_authority)
    try:
        context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    except (ssl.SSLError, ValueError):
        raise KubeconfigError("the cluster's certificate authority is no PEM certificate") from None
    # As in Go, an authority needs no key usage, which Python 3.13 demands, and need not be a root.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        with TemporaryDirectory() as folder:  # ssl takes a key only from a file
            (file := Path(folder, "client.pem")).write_bytes(certificate)
            try:
                context.load_cert_chain(file, password="")
            except ssl.SSLError:
                raise KubeconfigError("the user's certificate and key are no PEM pair") from None
    return context


def _impersonation(user: User) -> list[tuple[str, str]]:
    pairs = [("User", user.as_user), ("Uid", user.as_uid)]
    pairs += [("Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        pairs += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    return [(f"Impersonate-{name}", value) for name, value in pairs if value]
