"""MkDocs hooks that bring the README, the examples and other files from outside docs/ into the site.

The sources link to each other as files in the repository, so that they can be read there too.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
SOURCES = {
    "index.md": ROOT / "README.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
    **{f"{path.stem}.md": path for path in ROOT.glob("examples/*.py")},
}
LINK = re.compile(r"\[([^\[\]]*)\]\((?!https?:)([^)#\s]+)(#[^)]*)?\)")


def on_files(files, config):
    for name, path in SOURCES.items():
        text = path.read_text(encoding="utf-8")
        content = f"# {path.name}\n\n```python\n{text}```\n" if path.suffix == ".py" else text
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, page, config, files):
    """Point links at the site's pages. A link to another file of the repository becomes plain text."""
    folder = SOURCES.get(page.file.src_uri, DOCS / page.file.src_uri).parent
    names = {path: name for name, path in SOURCES.items()}

    def relinked(link):
        text, target, anchor = link.groups("")
        path = (folder / target).resolve()
        if not path.exists():
            return link[0]  # for MkDocs to report
        name = path.relative_to(DOCS).as_posix() if DOCS in path.parents else names.get(path)
        return f"[{text}]({'../' * page.file.src_uri.count('/')}{name}{anchor})" if name else text

    return LINK.sub(relinked, markdown)
