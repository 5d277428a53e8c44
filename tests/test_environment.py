"""Nothing calls out or writes in the home folder, and a read-only install works.

Each program runs in namespaces of its own, with no route to anywhere.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import intraop

PACKAGE = Path(intraop.__file__).parent

# The kernel counts each connection or packet for which it has no route.
ATTEMPTS = """
def attempts():
    names, counts = (line.split() for line in open("/proc/net/snmp").readlines()[:2])
    six = dict(map(str.split, open("/proc/net/snmp6"))) if socket.has_dualstack_ipv6() else {}
    return int(dict(zip(names, counts))["OutNoRoutes"]) + int(six.get("Ip6OutNoRoutes", 0))
"""


@pytest.fixture
def isolated(tmp_path):
    """Runs Python code with an empty home, and some folders read-only."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs Linux namespaces")
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()

    def run(code, read_only=()):
        mounts = "".join(f'mount --bind -o ro "{each}" "{each}" && ' for each in read_only)
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(PACKAGE.parent)}
        environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
        shell = ["sh", "-c", mounts + 'exec "$@"', "sh"]
        command = [*unshare, *shell, sys.executable, "-c", f"import socket\n{ATTEMPTS}\n{code}"]
        ran = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran

    return run


def test_no_module_or_dependency_calls_out_or_writes_in_the_home_folder(isolated, tmp_path):
    code = """
import importlib, pkgutil, intraop
for module in pkgutil.walk_packages(intraop.__path__, "intraop."):
    if not module.name.endswith(("__main__", ".cuda")):
        importlib.import_module(module.name)
for task in ("wire", "liver"):
    intraop.models.Network(task)
print(attempts())
socket.socket().connect_ex(("127.0.0.1", 9))  # The namespace's own loopback, which is down.
print(attempts())
"""
    before, after = map(int, isolated(code).stdout.split())
    assert before == 0 < after
    assert not list((tmp_path / "home").iterdir())


def test_a_host_that_started_the_telemetry_is_told_and_we_add_nothing_to_it(isolated, tmp_path):
    ran = isolated("import onnxruntime, intraop.models; intraop.models.Network('wire')")
    assert "import intraop first" in ran.stderr
    stored = b"".join(p.read_bytes() for p in (tmp_path / "home").rglob("*") if p.is_file())
    assert b"SessionCreation" not in stored


@pytest.mark.parametrize("first", ["", "import numba"])
def test_a_read_only_install_with_a_read_only_home_keeps_its_kernels(isolated, tmp_path, first):
    code = f"""{first}
from intraop.geometry import sampling
print(next(f for f in vars(sampling).values() if hasattr(f, "stats")).stats.cache_path)
"""
    cache = Path(isolated(code, read_only=[PACKAGE, tmp_path / "home"]).stdout.strip())
    assert cache.parent == tmp_path / "tmp" / "intraop-kernels-0"


def test_a_cache_that_others_can_write_in_is_not_used(isolated, tmp_path):
    shared = tmp_path / "tmp" / "intraop-kernels-0"
    shared.mkdir()
    shared.chmod(0o777)
    code = "import intraop, os; print(os.environ['NUMBA_CACHE_DIR'])"
    cache = Path(isolated(code, read_only=[PACKAGE, tmp_path / "home"]).stdout.strip())
    assert cache != shared
    assert cache.stat().st_mode & 0o077 == 0
