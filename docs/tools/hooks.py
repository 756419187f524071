"""MkDocs hooks. Links are written for the repository, so the site also gets the other files that they lead to."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2].resolve()
DOCS = ROOT / "docs"
_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
# Code is matched first, so that `table[i](x)` in it is not taken for a link.
_CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)", re.MULTILINE | re.DOTALL)
_LANGUAGES = {".cu": "cuda", ".h": "cpp", ".py": "python", ".toml": "toml", ".yml": "yaml"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {DOCS / file.src_uri: file.src_uri for file in files.documentation_pages()} | _PAGES
    sources: dict[str, Path] = {}
    for path, uri in pages.items():
        text = _with_site_links(path, uri, sources)
        if file := files.get_file_from_path(uri):
            file.content_string = text
        else:
            files.append(File.generated(config, uri, content=text))
    for uri, path in sources.items():
        files.append(File.generated(config, uri, content=_listing(path), inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def _with_site_links(page: Path, uri: str, sources: dict[str, Path]) -> str:
    """Adds to `sources` what needs a page. A link to nothing stays as it is, and MkDocs reports it."""

    def moved(link: re.Match[str]) -> str:
        if not link["path"] or not (path := (page.parent / link["path"]).resolve()).exists():
            return link[0]
        if path in _PAGES or (path.is_relative_to(DOCS) and path.suffix in (".md", ".svg")):
            target = _PAGES.get(path) or path.relative_to(DOCS)
        else:
            sources[target := f"source/{path.relative_to(ROOT)}.md"] = path
        return f"]({os.path.relpath(target, Path(uri).parent)}"

    return _CODE_OR_LINK.sub(moved, page.read_text())


def _listing(path: Path) -> str:
    """A file, or a folder's sources."""
    files = [path] if path.is_file() else sorted(filter(_is_source, path.rglob("*")))
    blocks = (
        f'````{_LANGUAGES.get(file.suffix, "text")} title="{file.relative_to(ROOT)}"\n{file.read_text()}````'
        for file in files
    )
    return "\n\n".join(["---\nsearch:\n  exclude: true\n---", f"# {path.relative_to(ROOT)}", *blocks])


def _is_source(path: Path) -> bool:
    is_built = {"build", "dist", ".venv"}.intersection(path.relative_to(ROOT).parts)
    return not is_built and (path.suffix in _LANGUAGES or path.name == "Makefile")
