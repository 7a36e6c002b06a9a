"""A MkDocs hook that makes the manual's links work on the site as they do on GitHub.

A file outside docs/ that a page links to becomes a page of the site, under `repository/`.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

# Code comes first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(r"(?s)(`+).*?\1|(?<=\]\()(?P<target>[^\s:#)]+)(?=[#)])")
_OUTSIDE = "repository"


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs.setdefault("toc", {})["slugify"] = _github_anchor


def on_files(files: Files, config: MkDocsConfig) -> None:
    docs = Path(config.docs_dir)
    unread = [docs / file.src_uri for file in files.documentation_pages()]
    while unread:
        page = unread.pop()
        for match in _CODE_OR_LINK.finditer(page.read_text(encoding="utf-8")):
            target = _target(match, page, docs)
            if target and _uri(target, docs) not in files.src_uris:
                files.append(_as_page(target, config))
                if target.suffix == ".md":
                    unread.append(target)


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    docs, uri = Path(config.docs_dir), Path(page.file.src_uri)
    source = docs.parent / uri.relative_to(_OUTSIDE) if uri.is_relative_to(_OUTSIDE) else docs / uri

    def relink(match: re.Match[str]) -> str:
        target = _target(match, source, docs)
        return os.path.relpath(_uri(target, docs), uri.parent) if target else match[0]

    return _CODE_OR_LINK.sub(relink, markdown)


def _github_anchor(heading: str, separator: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", separator)


def _target(match: re.Match[str], page: Path, docs: Path) -> Path | None:
    """None for code, and for a broken link, which MkDocs then reports."""
    if not match["target"]:
        return None
    target = Path(os.path.normpath(page.parent / match["target"]))
    if target.is_relative_to(docs):
        return target if target.is_file() else None
    return target if target.is_relative_to(docs.parent) and target.exists() else None


def _uri(path: Path, docs: Path) -> str:
    if path.is_relative_to(docs):
        return path.relative_to(docs).as_posix()
    return f"{_OUTSIDE}/{path.relative_to(docs.parent).as_posix().removesuffix('.md')}.md"


def _as_page(path: Path, config: MkDocsConfig) -> File:
    docs = Path(config.docs_dir)
    if path.is_dir():
        text = "\n".join(sorted(each.name for each in path.glob("[!._]*")))
    else:
        text = path.read_text(encoding="utf-8")
    if path.suffix != ".md":
        text = f"# `{path.relative_to(docs.parent)}`\n\n````\n{text}\n````\n"
    uri = _uri(path, docs)
    return File.generated(config, uri, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
