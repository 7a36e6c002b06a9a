"""Downloads, from a server on loopback that takes the place of the real mirrors."""

import gzip
import hashlib
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from nasop.api.spec import Data
from nasop.protocol import Assignment, StoreAddress
from nasop.store import Credentials, open_store
from nasop_trial.data import cifar, download, idx, load_dataset, load_test, memory_cache
from nasop_trial.errors import Invalid
from tests.unit.data.files import archive_of, write_cifar, write_idx

MNIST = Data(name="MNIST")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """Two mirrors, of which only the second has the files."""
    good, cache, requests = tmp_path / "site/good", tmp_path / "cache", []
    outages = []
    write_idx(good)
    write_idx(good, samples=7, test=True)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if "good" in self.path and outages:
                return self.send_error(outages.pop())
            return super().do_GET()

        def log_request(self, *_):
            requests.append(self.path)

    handler = partial(Handler, directory=good.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        source = idx.Published(
            mirrors=(f"{url}/gone/", f"{url}/good/"),
            md5={file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in good.iterdir()},
            debian_folder=tmp_path / "debian",
        )
        monkeypatch.setattr(idx, "PUBLISHED", {"MNIST": source})
        monkeypatch.setattr(download, "PAUSES", [0] * len(download.PAUSES))
        monkeypatch.setenv("NASOP_CACHE", str(cache))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        digest = load_dataset(Data(name="MNIST", path=str(good))).digest
        yield SimpleNamespace(
            url=url,
            files=good,
            cached=cache / "datasets/MNIST",
            requests=requests,
            digest=digest,
            outages=outages,
        )
        server.shutdown()


def test_a_dataset_is_downloaded_once_from_a_mirror_that_has_it(site):
    assert load_dataset(MNIST).digest == site.digest
    site.requests.clear()
    assert load_dataset(MNIST).digest == site.digest
    assert not site.requests


def test_the_debian_package_spares_the_download(site, tmp_path):
    write_idx(tmp_path / "debian")
    assert load_dataset(MNIST).digest == site.digest
    assert not site.requests


def test_a_wrong_download_is_refused_and_not_cached(site):
    (site.files / idx.IMAGES).write_bytes(gzip.compress(b"please log in"))
    with pytest.raises(Invalid, match=r"set data\.path.*404.*wrong checksum"):
        load_dataset(MNIST)
    assert not site.cached.exists()


def test_a_damaged_cache_is_replaced(site):
    load_dataset(MNIST)
    whole = (site.cached / idx.IMAGES).read_bytes()
    (site.cached / idx.IMAGES).write_bytes(whole[:100])
    assert load_dataset(MNIST).digest == site.digest
    assert (site.cached / idx.IMAGES).read_bytes() == whole


def test_a_cache_that_cannot_be_written_breaks_nothing(site, tmp_path, capsys):
    (tmp_path / "cache").write_text("not a folder")
    assert load_dataset(MNIST).digest == site.digest
    assert "Set NASOP_CACHE" in capsys.readouterr().out


def test_workers_that_download_at_once_all_get_it(site):
    with ThreadPoolExecutor(4) as pool:
        assert {dataset.digest for dataset in pool.map(load_dataset, [MNIST] * 4)} == {site.digest}
    assert {file.name for file in site.cached.iterdir()} == {idx.IMAGES, idx.LABELS}


def test_the_test_set_is_downloaded_only_when_it_is_asked_for(site):
    assert load_dataset(MNIST).info.has_test
    assert not (site.cached / idx.TEST_IMAGES).exists()
    assert load_test(MNIST).targets.tolist() == list(range(7))


def test_cifar_is_downloaded_once_as_its_archive(site, tmp_path, monkeypatch):
    edition = cifar.EDITIONS["CIFAR10"]
    write_cifar(tmp_path / edition.folder, "CIFAR10")
    archive = archive_of(tmp_path / edition.folder)
    (site.files / edition.archive).write_bytes(archive)
    served = replace(edition, mirrors=(f"{site.url}/good/",), md5=hashlib.md5(archive).hexdigest())
    monkeypatch.setitem(cifar.EDITIONS, "CIFAR10", served)
    assert len(load_dataset(Data(name="CIFAR10")).train.targets) == 18
    assert len(load_test(Data(name="CIFAR10")).targets) == 4
    assert site.requests == [f"/good/{edition.archive}"]


def test_a_mirror_that_fails_for_a_moment_is_asked_again(site):
    site.outages += [503, 500]
    assert load_dataset(MNIST).digest == site.digest
    assert site.requests.count(f"/gone/{idx.IMAGES}") == 1


def test_the_pods_of_a_run_share_one_download_through_its_store(site, s3, monkeypatch):
    keys = Credentials(s3.access_key, s3.secret_key)
    run = open_store(s3.url, endpoint=s3.endpoint, credentials=keys)
    address = StoreAddress(url=s3.url, run="")

    def downloads_of_a_new_pod():
        shutil.rmtree(site.cached, ignore_errors=True)
        monkeypatch.setattr(memory_cache, "_loaded", [])
        site.requests.clear()
        assignment = Assignment(tasks=[], store=address, data={"name": "MNIST"})
        assert memory_cache.cached_dataset(assignment, run).digest == site.digest
        return [path for path in site.requests if "good" in path]

    assert len(downloads_of_a_new_pod()) == 2
    assert downloads_of_a_new_pod() == []
    run.put(f"datasets/MNIST/{idx.LABELS}", b"damaged")
    assert downloads_of_a_new_pod() == [f"/good/{idx.LABELS}"]
