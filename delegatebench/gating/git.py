"""Files as they were at a revision. Nothing here writes to a work tree, an index or a ref."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Self

from delegatebench.errors import UsageError

PREFIX = "git:"
TIMEOUT_SECS = 600  # LFS and partial clones download on demand.

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s.*?oid sha256:([0-9a-f]{64})", re.DOTALL)
_LFS_POINTER_BYTES = 1024
_SUBMODULE_MODE = "160000"
_ANCESTRY = re.compile(r"([~^])(\d{0,6})")
# Git sets these for hooks, where they would override the directory that we name.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Revision:
    ref: str
    top: Path
    commit: str

    @classmethod
    def resolve(cls, ref: str, folder: Path) -> Self:
        """In the repository that holds `folder`, or its outermost superproject, wherever we were started."""
        if not ref or ref.startswith("-") or not ref.isprintable():
            raise UsageError(f'"{ref}" is not a git revision. Write it as git:main or git:HEAD~1.')
        found = _git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            raise UsageError(f"{PREFIX}{ref} needs {folder} to be in a git repository: {_complaint(found)}")
        top, name = Path(_answer(found)), ref
        while superproject := _superproject(top):
            top = superproject
        for suffix in ("", "^{commit}"):  # Apart, since a ref such as :/text would swallow the suffix.
            found = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", name + suffix)
            if found.returncode:
                raise UsageError(_why_unknown(ref, top))
            name = _answer(found)
        return cls(ref, top, name)

    def extract(self, path: str, target: Path) -> bool:
        """Write the file, as it was, to `target`. False if the revision lacks it."""
        whole = Path(os.path.abspath(os.path.expanduser(path)))
        if self._extract_own(whole, path, target):
            return True
        # Git follows no link into a submodule.
        for spelling in dict.fromkeys((whole, whole.resolve())):
            if submodule := self._submodule_with(spelling):
                if not submodule._is_fetched:
                    raise UsageError(
                        f"{self.ref} pins the submodule of {path} at a commit that is not here. "
                        f"In {submodule.top}, run: git fetch origin {submodule.commit}"
                    )
                return submodule.extract(str(spelling), target)
        return False

    def former_name(self, path: str) -> str | None:
        """Where git knows that the file was at the revision, if it has been moved since."""
        whole = Path(os.path.realpath(os.path.expanduser(path)))
        if submodule := self._submodule_with(whole):
            return submodule.former_name(path)
        if (today := self._relative(whole)) is None:
            return None
        # Move by move, newest first, since a model that was also retrained no longer resembles itself.
        name, history = today, ("log", "--format=", "--topo-order", f"{self.commit}..HEAD")
        for command in (("diff-index", "HEAD"), history):
            for old, new in self._changes(command, "R", whole.suffix):
                if new == name:
                    name = old
        return None if name == today else os.path.relpath(self.top / name)

    def vanished(self, suffix: str) -> list[str]:
        """The files of the revision, and of the submodules that it pins, that are gone from the work tree."""
        gone = self._changes(("diff-index", self.commit), "D", suffix)
        inner = (each.vanished(suffix) for each in self._submodules if each._is_fetched)
        return [*(os.path.relpath(self.top / name) for (name,) in gone), *chain.from_iterable(inner)]

    def _changes(self, command: Sequence[str], status: str, suffix: str) -> list[list[str]]:
        """The paths of each change of one status: two for a rename, else one."""
        renames, width = ("-M", 3) if status == "R" else ("--no-renames", 2)
        options = ("-z", "--name-status", renames, f"--diff-filter={status}")
        fields = self._fields(*command, *options, "--", f":(icase)*{suffix}")
        return [fields[at + 1 : at + width] for at in range(0, len(fields), width)]

    def _fields(self, *arguments: str) -> list[str]:
        found = _git(self.top, *arguments)
        if found.returncode:
            raise UsageError(f"git cannot list the files of {self.ref}: {_complaint(found)}")
        return os.fsdecode(found.stdout).split("\0")[:-1]

    @cached_property
    def _submodules(self) -> list["Revision"]:
        """Each at the commit that this one pins, and in the folder where it is today."""
        entries = (entry.partition("\t") for entry in self._fields("ls-tree", "-r", "-z", self.commit))
        pins = {name: facts.split()[2] for facts, _, name in entries if facts.startswith(_SUBMODULE_MODE)}
        then, now = (
            self._submodule_paths(f"--blob={self.commit}:.gitmodules"),
            self._submodule_paths("--file=.gitmodules"),
        )
        moved = {path: now.get(key, path) for key, path in then.items()}
        return [Revision(self.ref, self.top / moved.get(name, name), pin) for name, pin in pins.items()]

    def _submodule_paths(self, source: str) -> dict[str, str]:
        found = _git(self.top, "config", source, "-z", "--get-regexp", r"^submodule\..*\.path$")
        return dict(re.findall("(.*)\n([^\0]*)\0", os.fsdecode(found.stdout)))

    def _submodule_with(self, path: Path) -> "Revision | None":
        return next((each for each in self._submodules if each._relative(path)), None)

    @cached_property
    def _is_fetched(self) -> bool:
        return (self.top / ".git").exists() and not _git(self.top, "cat-file", "-e", self.commit).returncode

    def _extract_own(self, whole: Path, path: str, target: Path) -> bool:
        if (relative := self._relative(whole)) is None:
            return False
        if "\n" in relative:
            raise UsageError(f"{path}: git cannot look up a name with a line break in it. Rename the file.")
        query = os.fsencode(f"{self.commit}:{relative}\n")
        found = _git(self.top, "cat-file", "--batch-check", "--follow-symlinks", given=query)
        if not found.returncode and found.stdout.startswith(b"symlink "):
            raise UsageError(
                f"{path} is a link out of the repository at {self.ref}, so git has no copy of it."
            )
        if blob := re.match(r"([0-9a-f]+) blob ", _answer(found)):
            with target.open("wb") as file:
                found = _git(self.top, "cat-file", "blob", blob[1], into=file)
        if found.returncode:
            raise UsageError(f"git cannot read {path} at {self.ref}: {_complaint(found)}")
        if blob and target.stat().st_size <= _LFS_POINTER_BYTES:
            self._replace_pointer(path, target)
        return bool(blob)

    def _relative(self, path: Path) -> str | None:
        """Links inside the repository are left for git to follow, as they were at the revision."""
        for spelling in (path, path.parent.resolve() / path.name):
            for parent in reversed(spelling.parents):
                if parent.resolve() == self.top.resolve():
                    return spelling.relative_to(parent).as_posix()
        return None

    def _replace_pointer(self, path: str, target: Path) -> None:
        pointer = target.read_bytes()
        if not (match := _LFS_POINTER.match(pointer)):
            return
        digest = match[1].decode()
        store = self.top / _answer(_git(self.top, "rev-parse", "--git-common-dir")) / "lfs" / "objects"
        target.unlink()
        if (local := store / digest[:2] / digest[2:4] / digest).is_file():  # Needs no git-lfs.
            shutil.copyfile(local, target)
            problem = "the local LFS object is damaged."
        else:
            with target.open("wb") as file:
                problem = _complaint(_git(self.top, "lfs", "smudge", given=pointer, into=file))
        with target.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise UsageError(
                    f"{path} is in Git LFS at {self.ref}, and its content is not here: {problem} "
                    f"With git-lfs installed, run: git lfs fetch origin {self.commit}"
                )


def _superproject(top: Path) -> Path | None:
    if found := _answer(_git(top, "rev-parse", "--show-superproject-working-tree")):
        return Path(found)
    # Git says the same of a superproject that it will not read, and REF would then be the submodule's own.
    outer = _git(top.parent, "rev-parse", "--show-toplevel")
    if b"safe.directory" in outer.stderr and (top / ".git").is_file():
        raise UsageError(f"git will not read the repository around {top}: {_complaint(outer)}")
    return None


def _why_unknown(ref: str, top: Path) -> str:
    base = re.split(r"[~^]", ref)[0]
    steps = sum(int(count or 1) if sign == "~" else 1 for sign, count in _ANCESTRY.findall(ref))
    is_shallow = _answer(_git(top, "rev-parse", "--is-shallow-repository")) == "true"
    unknown = f'git knows no commit "{ref}" in {top}'
    if not _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", base).returncode and steps:
        if not is_shallow:
            return f"{unknown}: the history is not that long."
        command = f"git fetch --deepen={steps}"
    else:
        name = base.removeprefix("origin/")
        if base != name:
            refspec = f"+refs/heads/{name}:refs/remotes/origin/{name}"
        else:
            refspec = name if re.fullmatch(r"[0-9a-f]{40,64}", name) else f"{name}:{name}"
        depth = f"--depth={steps + 1} " if is_shallow else ""
        command = f"git fetch {depth}origin {shlex.quote(refspec)}"
    shallow = ", a shallow clone" if is_shallow else ""
    return f"{unknown}{shallow}. Check the name, or fetch it with: {command}"


def _git(
    folder: Path, *arguments: str, given: bytes = b"", into: BinaryIO | None = None
) -> subprocess.CompletedProcess[bytes]:
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            input=given,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=variables | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"},
            timeout=TIMEOUT_SECS,
        )
    except OSError as cause:
        raise UsageError(f"a {PREFIX} baseline needs git, which cannot be run: {cause.strerror}.") from cause
    except subprocess.TimeoutExpired as cause:
        raise UsageError(f"git {arguments[0]} gave no answer in {TIMEOUT_SECS} s.") from cause


def _answer(process: subprocess.CompletedProcess[bytes]) -> str:
    return os.fsdecode(process.stdout).removesuffix("\n")


def _complaint(process: subprocess.CompletedProcess[bytes]) -> str:
    lines = process.stderr.decode(errors="replace").strip().splitlines()
    line = next((line for line in lines if line.lower().startswith(("fatal", "error"))), "".join(lines[:1]))
    problem = f"{line.removeprefix('fatal: ')[:300].rstrip('.') or 'git gave no reason'}."
    # Git indents the command that it advises, such as the one that adds a safe.directory.
    fix = next((line.strip() for line in lines if line.startswith("\tgit ")), None)
    return f"{problem} Git suggests: {fix}" if fix else problem
