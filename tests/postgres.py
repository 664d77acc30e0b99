"""A PostgreSQL server of the tests' own, on loopback and behind a password."""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg

USER = "tester"


class Server:
    def __init__(self, port, password):
        self.port, self.password = port, password
        self._numbers = itertools.count()

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{quote(self.password, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._numbers)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def execute(url, script, values=None):
    with psycopg.connect(url, autocommit=True, connect_timeout=10) as con:
        result = con.execute(script, values)
        return result.fetchall() if result.description else None


@contextmanager
def running_server():
    programs = _programs()
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="batchgate-postgres-") as name:
        folder, password = Path(name), f"{secrets.token_hex(6)}@/%{secrets.token_hex(6)}"
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, **user)
            shutil.chown(folder / "password", **user)
        options = ["-U", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--locale=C", "-E", "UTF8"]
        made = subprocess.run([programs / "initdb", "data", *options], cwd=folder, capture_output=True, **user)
        assert made.returncode == 0, made.stderr.decode()
        # Another process may take the port before the server does.
        for _ in range(3):
            server = Server(_free_port(), password)
            settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", f"port={server.port}"]
            command = [programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
            with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log, **user) as child:
                try:
                    if _comes_up(child, folder / "log"):
                        yield server
                        return
                finally:
                    child.send_signal(signal.SIGQUIT)
        raise RuntimeError(f"PostgreSQL did not start:\n{(folder / 'log').read_text()}")


def _programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        raise RuntimeError("These tests need PostgreSQL's programs. Install them, as .ci/run does.")
    return Path(found[0]).resolve().parent


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _comes_up(child, log):
    deadline = time.monotonic() + 60
    while child.poll() is None and time.monotonic() < deadline:
        if "ready to accept connections" in log.read_text():
            return True
        time.sleep(0.02)
    return False
