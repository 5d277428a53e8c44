"""Nothing calls out or writes in the home folder, and a read-only install works."""

from pathlib import Path

import pytest

from tests.namespace import PACKAGE, isolated


def test_no_module_or_dependency_calls_out_or_writes_in_the_home_folder(tmp_path):
    code = """
import importlib, pkgutil, intraop
for module in pkgutil.walk_packages(intraop.__path__, "intraop."):
    if not module.name.endswith(("__main__", ".cuda")):
        importlib.import_module(module.name)
for task in ("wire", "liver", "text"):
    intraop.models.Network(task)
print(attempts())
socket.socket().connect_ex(("127.0.0.1", 9))  # The namespace's own loopback, which is down.
print(attempts())
"""
    before, after = map(int, isolated(code, tmp_path).stdout.split())
    assert before == 0 < after
    assert not list((tmp_path / "home").iterdir())


def test_a_host_that_started_the_telemetry_is_told_and_we_add_nothing_to_it(tmp_path):
    ran = isolated("import onnxruntime, intraop.models; intraop.models.Network('wire')", tmp_path)
    assert "import intraop first" in ran.stderr
    stored = b"".join(p.read_bytes() for p in (tmp_path / "home").rglob("*") if p.is_file())
    assert b"SessionCreation" not in stored


@pytest.mark.parametrize("first", ["", "import numba"])
def test_a_read_only_install_with_a_read_only_home_keeps_its_kernels(tmp_path, first):
    code = f"""{first}
from intraop.geometry import sampling
print(next(f for f in vars(sampling).values() if hasattr(f, "stats")).stats.cache_path)
"""
    cache = Path(isolated(code, tmp_path, read_only=[PACKAGE, tmp_path / "home"]).stdout.strip())
    assert cache.parent == tmp_path / "tmp" / "intraop-kernels-0"


def test_a_cache_that_others_can_write_in_is_not_used(tmp_path):
    shared = tmp_path / "tmp" / "intraop-kernels-0"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    code = "import intraop, os; print(os.environ['NUMBA_CACHE_DIR'])"
    cache = Path(isolated(code, tmp_path, read_only=[PACKAGE, tmp_path / "home"]).stdout.strip())
    assert cache != shared
    assert cache.stat().st_mode & 0o077 == 0
