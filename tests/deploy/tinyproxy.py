"""Debian's tinyproxy on 127.0.0.1, which opens tunnels only to the ports that a test gives it."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.deploy.owners import eventually
from tests.ports.real_sites import free_addresses


@contextmanager
def tinyproxy(folder, *allowed, login="netsim secret"):
    if not shutil.which("tinyproxy"):
        pytest.skip("tinyproxy is not installed")
    (address,), log = free_addresses(1), folder / "tinyproxy.log"
    port = int(address.partition(":")[2])
    lines = [f"Port {port}", "Listen 127.0.0.1", "Allow 127.0.0.1", "Timeout 600"]
    lines += [f"ConnectPort {it.partition(':')[2]}" for it in allowed]
    lines += [f"BasicAuth {login}", f'LogFile "{log}"', "LogLevel Connect"]
    (folder / "tinyproxy.conf").write_text("\n".join(lines) + "\n")

    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(["tinyproxy", "-d", "-c", folder / "tinyproxy.conf"]) as process:
        try:
            eventually(listens)
            url = f"http://{login.replace(' ', ':')}@{address}"
            yield SimpleNamespace(address=address, url=url, log=log)
        finally:
            process.kill()
