import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "stiefel_torch"


def documented_folders():
    """The table in docs/architecture.md, from the top down."""
    return re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE)


def imported(node):
    """The modules that `node` imports when it runs, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for_types_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_types_only else ast.iter_child_nodes(node):
        yield from imported(child)


def imports_in(folder):
    for path in sorted((PACKAGE / folder).rglob("*.py")):
        for module in imported(ast.parse(path.read_text(encoding="utf-8"))):
            yield path.relative_to(PACKAGE).as_posix(), module


def test_every_folder_is_documented():
    assert sorted(documented_folders()) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_every_folder_says_what_it_is_for():
    silent = [
        path for path in PACKAGE.rglob("__init__.py") if not ast.get_docstring(ast.parse(path.read_text("utf-8")))
    ]
    assert silent == []


def test_the_files_that_the_page_names_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    assert len(named) > 20
    assert [
        name for name in named if not any((home / name).exists() for home in (ROOT, PACKAGE, PACKAGE / "data"))
    ] == []


def test_imports_point_down():
    folders = documented_folders()
    upward = [
        f"{path} imports {module}"
        for level, folder in enumerate(folders)
        for path, module in imports_in(folder)
        if module.startswith("stiefel_torch.") and module.split(".")[1] not in [*folders[level:], "errors", "text"]
    ]
    assert upward == []


def test_the_engine_sees_tensors_only():
    unwanted = ("pandas", "stiefel_torch.data")
    assert [(path, module) for path, module in imports_in("engine") if module.startswith(unwanted)] == []
