"""Build the site from the repository's own pages, at the paths that their links use."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

import densel.study

ROOT = Path(__file__).parents[2]
# The target of a relative link, without its anchor.
LINK_PATTERN = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")


def on_config(config):
    """List the pages in the order in which the README links to them, and any others after."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = [f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md"))]
    pages.sort(key=lambda page: readme.rfind(f"]({page})") % (len(readme) + 1))
    config.nav = [{"Home": "README.md"}, *pages, "reference.md", "CHANGELOG.md"]


def on_files(files, config):
    """Add the pages and their link targets. A linked directory gets a page that lists its files."""
    pending_paths = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    visited_paths = set()
    while pending_paths:
        path = pending_paths.pop()
        if path in visited_paths or not path.exists() or not path.is_relative_to(ROOT):
            continue  # MkDocs reports broken links.
        visited_paths.add(path)
        name = path.relative_to(ROOT).as_posix()
        if path.is_dir():
            members = sorted(child.name for child in path.glob("[!._]*") if child.is_file())
            listing = "".join(f"- [{member}]({member})\n" for member in members)
            files.append(File.generated(config, f"{name}/files.md", content=f"# {name}\n{listing}"))
            pending_paths += [path / member for member in members]
            continue
        files.append(File.generated(config, name, abs_src_path=str(path)))
        if path.suffix == ".md":
            links = LINK_PATTERN.findall(path.read_text(encoding="utf-8"))
            pending_paths += [Path(os.path.normpath(path.parent / link)) for link in links]


def on_page_markdown(markdown, page, **_):
    """Generate the API reference, and redirect each link to a directory to its listing."""
    if page.file.src_uri == "reference.md":
        for package in (densel, densel.study):
            markdown += f"\n## {package.__name__}\n"
            for name in sorted(package.__all__, key=str.lower):
                markdown += f"\n::: {getattr(package, name).__module__}.{name}\n"
    page_directory = (ROOT / page.file.src_uri).parent

    def redirect_link(link):
        return f"{link[0]}/files.md" if (page_directory / link[0]).is_dir() else link[0]

    return LINK_PATTERN.sub(redirect_link, markdown)
