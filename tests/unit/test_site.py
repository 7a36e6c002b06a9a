"""The site's own settings and hook, on a small manual. `scripts/lint` builds the real one."""

import re

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

from tests.testbed.tools import ROOT


def site_of(root, index):
    (root / "docs").mkdir()
    (root / "docs/index.md").write_text(f"# Home\n\n## In & out\n\n{index}\n")
    (root / "NOTES.md").write_text("# Notes\n\n[Back](docs/index.md#in--out) [It](a.yaml)\n")
    (root / "a.yaml").write_text("text: '[no link](nowhere.md)'\n")
    folders = {"docs_dir": str(root / "docs"), "site_dir": str(root / "site")}
    build(load_config(str(ROOT / "mkdocs.yml"), nav=["index.md"], **folders))
    return root / "site"


def test_files_outside_the_manual_become_pages_and_link_back(tmp_path):
    site = site_of(tmp_path, "[Notes](../NOTES.md#notes), and not `[code](../a.yaml)`")
    home = (site / "index.html").read_text()
    assert 'href="repository/NOTES/#notes"' in home
    assert "[code](../a.yaml)" in home
    assert 'href="../../#in--out"' in (site / "repository/NOTES/index.html").read_text()
    assert "[no link](nowhere.md)" in (site / "repository/a.yaml/index.html").read_text()


def test_a_page_loads_nothing_from_another_host(tmp_path):
    home = (site_of(tmp_path, "") / "index.html").read_text()
    loaded = re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="([^"]+)"', home)
    assert "search/main.js" in loaded
    assert not [address for address in loaded if "//" in address]


@pytest.mark.parametrize("target", ["gone.md", "#gone", "../gone.yaml", "../NOTES.md#gone"])
def test_a_broken_link_fails_the_build(tmp_path, target):
    with pytest.raises(Abort):
        site_of(tmp_path, f"[It]({target})")
