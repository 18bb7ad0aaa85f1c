"""aiohttp's client and its private names stay in one folder, which checks them at start."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import aiohttp
import pytest

import proxy
from proxy.transport import PRIVATE_NAMES, has_member

ROOT = Path(proxy.__file__).parent
SOURCES = {path: path.read_text() for path in ROOT.rglob("*.py")}


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (
            "del aiohttp.TCPConnector._create_connection, aiohttp.BaseConnector._create_connection",
            "TCPConnector._create_connection",
        ),
        ("aiohttp.TCPConnector._create_connection = lambda self, req: 0", "._create_connection"),
        (
            "aiohttp.client_proto.ResponseHandler.__init__ = lambda self: None",
            "ResponseHandler._tail",
        ),
    ],
    ids=["a method goes", "its parameters change", "an attribute goes"],
)
def test_a_change_to_a_private_name_stops_the_start(change, name):
    program = f"import aiohttp; {change}; from proxy import create_app"
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    last = ran.stderr.splitlines()[-1]
    assert ran.returncode == 1
    assert f"aiohttp {aiohttp.__version__} has changed" in last
    assert name in last


def private_names_in(path, source):
    """Those that a file takes from another's object, or from a class of aiohttp's."""
    tree, found = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr):
            is_own = re.search(rf"(def |self\.){node.attr}\b", source)
            is_standard = node.attr in ("_replace", "_asdict", "_exit")
            found |= set() if is_own or is_standard else {node.attr}
    module = import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            bases = [it for it in getattr(module, node.name).__mro__ if "aiohttp" in it.__module__]
            names = re.findall(r"\b_[a-z]\w*", ast.unparse(node))
            found |= {name for name in names for base in bases if has_member(base, name)}
    return found


def test_private_names_are_used_only_here_and_all_are_checked():
    used = {
        (path.relative_to(ROOT).parts[0], name)
        for path, source in SOURCES.items()
        if re.search(r"(import|from) aiohttp", source)
        for name in private_names_in(path, source)
    }
    checked = {name for names in PRIVATE_NAMES.values() for name in names if name[0] == "_"}
    assert used == {("transport", name) for name in checked}


def test_only_this_folder_and_the_demos_own_callers_use_the_client():
    client = r"aiohttp(\.| import .*)(Client|client|connector|TCPConnector|request\b)"
    users = {path.parent.name for path, source in SOURCES.items() if re.search(client, source)}
    assert users - {"cli", "demo"} == {"transport"}
