"""Runs a program in Linux namespaces of its own, where it has no route to anywhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import intraop

PACKAGE = Path(intraop.__file__).parent

_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
_PRELUDE = """
import fcntl, socket, struct

def attempts():
    '''The kernel counts each connection or packet for which it has no route.'''
    names, counts = (line.split() for line in open("/proc/net/snmp").readlines()[:2])
    six = dict(map(str.split, open("/proc/net/snmp6"))) if socket.has_dualstack_ipv6() else {}
    return int(dict(zip(names, counts))["OutNoRoutes"]) + int(six.get("Ip6OutNoRoutes", 0))

def start_loopback():
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
"""


def isolated(code, folder, read_only=()):
    """Run Python code in ``folder``, with an empty ``home`` and ``tmp`` there.

    The code may call ``attempts()`` and ``start_loopback()``.
    """
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"]).returncode:
        pytest.skip("needs Linux namespaces")
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(PACKAGE.parent)}
    for variable, name in (("HOME", "home"), ("TMPDIR", "tmp")):
        (folder / name).mkdir(exist_ok=True)
        environment[variable] = str(folder / name)
    mounts = "".join(f'mount --bind -o ro "{each}" "{each}" && ' for each in read_only)
    shell = ["sh", "-c", mounts + 'exec "$@"', "sh"]
    command = [*_UNSHARE, *shell, sys.executable, "-c", _PRELUDE + code]
    ran = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran
