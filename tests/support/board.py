"""A board: an sshd of our own on loopback, and a Python there that has only numpy and a runtime."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
import venv
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

HOST = "lab-board-7"
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin") if sys.platform == "linux" else None
AWKWARD = 'it\'s "a, b" $(touch INJECTED) `touch INJECTED`'


@dataclass
class Board:
    root: Path
    server: subprocess.Popen

    @property
    def path(self):
        """On which `ssh` knows the board, and nothing of the user's."""
        return f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}"

    @property
    def home(self):
        return self.root / "home"

    @property
    def folder(self):
        return self.home / ".cache" / "delegatebench"

    @property
    def python(self):
        return self.home / AWKWARD / "bin" / "python"

    @property
    def flags(self):
        return "--device", f"ssh:{HOST}", "--device-python", f"~/{AWKWARD}/bin/python"

    @property
    def logins(self):
        return (self.root / "log").read_text().count("Accepted publickey")

    def drop_connections(self):
        for process in psutil.Process(self.server.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()

    def is_busy(self):
        """With more than a start-up."""
        with suppress(psutil.Error):
            return any(process.cpu_times().user > 0.7 for process in self.processes())

    def processes(self):
        """Those that work in its folder."""
        return processes_naming(self.folder)


def processes_naming(path):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if words and Path(words[0]).name != "ssh" and any(str(path) in word for word in words):
                found.append(process)
    return found


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def bare_python(folder, *packages):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for package in packages:
        source = Path(find_spec(package).origin).parent
        for each in (source, source.with_name(f"{package}.libs")):
            if each.exists():
                (site / each.name).symlink_to(each)
    return folder / "bin" / "python"


@contextmanager
def started_board(root, runtime="ai_edge_litert"):
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (root / "home").mkdir()
    (root / "home" / ".bashrc").write_text("echo Welcome; printf 'to the board'; echo Mind the fan >&2\n")
    bare_python(root / "home" / AWKWARD, "numpy", runtime)
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\n"
        "PidFile none\nUsePAM no\nStrictModes no\nAuthenticationMethods publickey\n"
        f"SetEnv HOME={root}/home\n"
    )
    (root / "known_hosts").write_text(f"[127.0.0.1]:{port} {(root / 'host_key.pub').read_text()}")
    (root / "ssh_config").write_text(
        "Host impostor\nHostKeyAlias impostor\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {root}/user_key\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {root}/known_hosts\n"
        "GlobalKnownHostsFile none\nStrictHostKeyChecking yes\nKexAlgorithms curve25519-sha256\n"
    )
    script(root / "bin" / "ssh", f'exec {shlex.join([shutil.which("ssh"), "-F", f"{root}/ssh_config"])} "$@"')
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # As root it insists on this, which only its service makes.
    server = subprocess.Popen([SSHD, "-D", "-f", root / "sshd_config", "-E", root / "log"])
    board = Board(root, server)
    try:
        while not ((root / "log").exists() and "listening" in (root / "log").read_text()):
            assert server.poll() is None, (root / "log").read_text()
            time.sleep(0.02)
        yield board
    finally:
        board.drop_connections()
        server.terminate()
        server.wait()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome
