"""Baselines from git, in scratch repositories."""

import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.gates import SPLIT, WHOLE, Machine, by_node_count, chain, checks, statuses, warning_codes
from tests.support.runtimes import dense

GATE = ("gate", "model.tflite", "--baseline", "git:HEAD~1")


def git(*arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def commit(steps=None):
    if steps:
        saved(chain(*steps), Path())
    git("add", ".")
    git("commit", "--allow-empty", "-m", "change")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    Machine(by_node_count).install(monkeypatch)
    (folder := tmp_path / "repo" / "modèles v2").mkdir(parents=True)
    git("init", "-b", "main", folder.parent)
    monkeypatch.chdir(folder)
    Path("config.yaml").write_text("backend: xnnpack")
    commit(WHOLE)
    return folder.parent


def test_an_added_node_fails_by_name_from_any_directory(repository, monkeypatch):
    commit(SPLIT)
    model, before = Path("model.tflite").absolute(), (repository / ".git" / "index").read_bytes()
    monkeypatch.chdir(repository.parent)
    output = unwrapped(cli("gate", model, "--baseline", "git:HEAD~1", status=1).stdout)
    assert 'node 1 (CUMSUM "running_total") is new, and unsupported' in output
    assert (repository / ".git" / "index").read_bytes() == before
    assert git("-C", repository, "status", "--porcelain") == ""


def test_a_worse_config_alone_fails():
    Path("config.yaml").write_text("backend: xnnpack\npartitioning: {exclude_ops: [NEG]}")
    commit()
    setting, node = checks(cli_json(*GATE, "--config", "config.yaml", status=1))["max_new_undelegated"][
        "details"
    ]
    assert setting == 'partitioning.exclude_ops was [], and is ["NEG"]'
    assert node.startswith('node 1 (NEG "neg") was delegated, and is excluded')


def test_an_unchanged_model_passes_untimed_whatever_the_flags():
    commit()
    assert "timing skipped" in cli(*GATE, "--config", "config.yaml", "--threads", "2").stdout


def test_a_config_that_git_lacks_serves_both_sides(tmp_path):
    (tmp_path / "outside.yaml").write_text("backend: xnnpack")
    commit()
    assert "config_not_in_baseline" in warning_codes(cli_json(*GATE, "--config", tmp_path / "outside.yaml"))


def test_a_model_that_git_lacks_is_an_error_alone_and_new_in_a_suite():
    saved(chain(*WHOLE), Path(), "new.tflite")
    assert "has no new.tflite" in cli("gate", "new.tflite", "--baseline", "git:HEAD", status=2).stderr
    Path("gates.yaml").write_text("models: '*.tflite'\nbaseline: git:main")
    assert statuses(cli_json("gate", "gates.yaml"))["baseline"] == "new"


def test_a_link_is_followed_as_it_was():
    Path("current.tflite").symlink_to("model.tflite")
    commit()
    Path("current.tflite").unlink()
    Path("current.tflite").symlink_to(saved(chain(*SPLIT), Path(), "next.tflite"))
    assert "running_total" in cli("gate", "current.tflite", "--baseline", "git:HEAD", status=1).stdout


@pytest.mark.parametrize(
    "ref", ["", "--output=written", "HEAD; touch written", "absent", "HEAD~5", "HEAD^{tree}"]
)
def test_a_ref_is_text(ref):
    assert "git" in cli("gate", "model.tflite", "--baseline", f"git:{ref}", status=2).stderr
    assert git("status", "--porcelain") == ""


def test_outside_a_repository(tmp_path):
    model = saved(chain(*WHOLE), tmp_path)
    assert "in a git repository" in cli("gate", model, "--baseline", "git:HEAD", status=2).stderr


@pytest.mark.parametrize("ref", ["HEAD~1", "origin/release", "release"])
def test_a_shallow_clone_is_given_a_command_that_works(repository, monkeypatch, ref):
    git("branch", "release")
    commit(SPLIT)
    git("clone", "--depth=1", repository.as_uri(), repository.with_name("clone"))
    monkeypatch.chdir(repository.with_name("clone") / Path.cwd().name)
    arguments = ("gate", "model.tflite", "--baseline", f"git:{ref}")
    message = cli(*arguments, status=2).stderr
    assert "shallow" in message
    git(*shlex.split(message.partition("fetch it with: git ")[2]))
    cli(*arguments, status=1)


def test_an_lfs_pointer_is_read_from_the_local_store(repository):
    content = Path("model.tflite").read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
    Path("model.tflite").write_text(pointer)
    commit()
    commit(SPLIT)
    assert "git lfs fetch" in cli(*GATE, status=2).stderr
    (folder := repository / ".git" / "lfs" / "objects" / digest[:2] / digest[2:4]).mkdir(
        parents=True, exist_ok=True
    )
    (folder / digest).write_bytes(content)
    assert "running_total" in cli(*GATE, status=1).stdout


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_an_lfs_object_is_fetched_from_the_remote(repository, monkeypatch):
    git("lfs", "install", "--local")
    git("lfs", "track", "*.tflite")
    commit(WHOLE[:2])
    commit(SPLIT)
    git("clone", repository.as_uri(), repository.with_name("clone"))
    monkeypatch.chdir(repository.with_name("clone") / Path.cwd().name)
    saved(chain(*SPLIT), Path())
    assert "running_total" in cli(*GATE, status=1).stdout


@pytest.fixture
def superproject(repository, monkeypatch):
    """It pins the repository, as the submodule `vendor`, whose model is still whole."""
    git("init", "-b", "main", top := repository.parent / "app")
    monkeypatch.chdir(top)
    git("-c", "protocol.file.allow=always", "submodule", "add", repository, "vendor")
    os.symlink("vendor/modèles v2/model.tflite", "link.tflite")
    commit()
    saved(chain(*SPLIT), Path("vendor/modèles v2"))
    git("-C", "vendor", "commit", "-am", "worse")
    commit()
    return top


@pytest.mark.parametrize("model", ["vendor/modèles v2/model.tflite", "link.tflite"])
def test_a_submodule_is_read_at_the_commit_that_was_pinned(superproject, model):
    assert "running_total" in cli("gate", model, "--baseline", "git:main~1", status=1).stdout
    cli("gate", model, "--baseline", "git:main")


def test_a_submodule_is_followed_when_it_moves(superproject):
    git("mv", "vendor", "third_party")
    cli("gate", "third_party/modèles v2/model.tflite", "--baseline", "git:main~1", status=1)


def test_a_pin_that_was_not_fetched_is_an_error_with_the_fix(superproject):
    git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git("commit", "-m", "a pin from elsewhere")
    result = cli("gate", "vendor/modèles v2/model.tflite", "--baseline", "git:main", status=2)
    assert f"git fetch origin {'1' * 40}" in unwrapped(result.output)


def test_a_repository_of_another_owner_gives_the_command_that_trusts_it(repository, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert f"git config --global --add safe.directory {repository}" in cli(*GATE, status=2).stderr


def suite_statuses(*flags, status):
    Path("gates.yaml").write_text("models: ['**/*.tflite']\nmax_partitions: 9")
    report = cli_json("gate", "gates.yaml", *flags, status=status)
    return {check["status"] for check in report["checks"]}, warning_codes(report)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_model_that_was_renamed_and_made_worse_fails(is_committed):
    os.remove("model.tflite")
    saved(chain(*SPLIT), Path(), "v2.tflite")
    if is_committed:
        commit()
    found, codes = suite_statuses("--baseline", f"git:HEAD~{int(is_committed)}", status=1)
    assert "new" not in found
    assert "renamed" in codes


def test_moves_are_followed_commit_by_commit_even_to_another_interface():
    for old, new in (("model.tflite", "b.tflite"), ("b.tflite", "c.tflite")):
        git("mv", old, new)
        commit()
    saved(dense()[0], Path(), "c.tflite")
    commit()
    report = cli_json("gate", "c.tflite", "--baseline", "git:HEAD~3", status=1)
    assert checks(report)["interface"]["status"] == "fail"


def test_a_config_that_was_renamed_and_made_worse_fails():
    git("mv", "config.yaml", "moved.yaml")
    commit()
    Path("moved.yaml").write_text("backend: xnnpack\npartitioning: {exclude_ops: [NEG]}")
    cli(*GATE, "--config", "moved.yaml", status=1)


def test_a_model_with_another_interface_is_no_rename():
    os.remove("model.tflite")
    saved(dense()[0], Path(), "other.tflite")
    found, codes = suite_statuses("--baseline", "git:HEAD", status=0)
    assert "new" in found
    assert "renamed" not in codes


def test_two_models_that_it_could_have_been_are_an_error():
    saved(chain(*SPLIT), Path(), "second.tflite")
    commit()
    os.remove("model.tflite")
    os.remove("second.tflite")
    saved(chain(*WHOLE, *WHOLE), Path(), "v2.tflite")
    result = cli("gate", "v2.tflite", "--baseline", "git:HEAD", status=2)
    assert "could be a rename of model.tflite or second.tflite" in unwrapped(result.output)


@pytest.mark.parametrize("baseline", ["../old", "../old.json"])
def test_a_suite_follows_a_rename_against_files(baseline):
    saved(dense()[0], Path(), "kept.tflite")
    shutil.copytree(".", "../old")
    Path("gates.yaml").write_text("models: ['*.tflite']\nmax_partitions: 9")
    cli("gate", "gates.yaml", "--output", "../old.json")
    os.remove("model.tflite")
    saved(chain(*SPLIT), Path(), "v2.tflite")
    found, codes = suite_statuses("--baseline", baseline, status=1)
    assert "new" not in found
    assert "renamed" in codes
