"""The installer, with stand-in wheels in a folder and no package index."""

import hashlib
import platform
import subprocess
import zipfile
from dataclasses import replace

import pytest

from delegatebench.backends import qualcomm
from delegatebench.backends.sdk import FOLDER_VARIABLE, PINS_FILE, Wheel
from tests.support.cli import cli, unwrapped
from tests.support.stand_in_qnn import stand_in_files

INSTALL = ("sdk", "install", "qualcomm")
PLATFORM = "manylinux_2_35_x86_64"


def build_wheel(folder, files):
    path = folder / f"stand_in-1.0-cp311-cp311-{PLATFORM}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, source in files.items():
            wheel.writestr(name, source.read_bytes())
        wheel.writestr(
            "stand_in-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: stand-in\nVersion: 1.0\n"
        )
        wheel.writestr("stand_in-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
        wheel.writestr("stand_in-1.0.dist-info/RECORD", "")
    return Wheel("stand-in", "1.0", PLATFORM, hashlib.sha256(path.read_bytes()).hexdigest())


@pytest.fixture
def sdks(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.delenv(FOLDER_VARIABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    monkeypatch.setattr(qualcomm, "BACKEND", replace(qualcomm.BACKEND, sdk=replace(qualcomm.SDK, wheels=())))
    return tmp_path / "a cache/delegatebench/sdk"


def pin(wheel):
    qualcomm.BACKEND = replace(qualcomm.BACKEND, sdk=replace(qualcomm.SDK, wheels=(wheel,), glibc=(2, 0)))


def test_it_names_the_licence_and_starts_nothing_until_that_is_accepted(sdks, monkeypatch):
    monkeypatch.setattr(subprocess, "run", None)
    monkeypatch.setattr("delegatebench.commands.sdk._check_platform", lambda sdk: None)
    text = unwrapped(cli(*INSTALL, status=2).output)
    assert all(each in text for each in ("AI Stack License", "reverse engineer", "--accept-license"))
    assert not sdks.exists()


def test_install_list_and_remove(sdks, tmp_path):
    pin(build_wheel(tmp_path, stand_in_files(tmp_path)))
    assert "not installed" in cli("sdk", "list").stdout
    assert "Installed stand-in 1.0" in cli(*INSTALL, "--accept-license").stdout
    assert [path.name for path in sdks.iterdir()] == ["qualcomm"]
    assert f"installed in {sdks / 'qualcomm'}" in cli("sdk", "list").stdout
    assert "already" in cli(*INSTALL).stdout
    (sdks / "qualcomm" / PINS_FILE).write_text("stand-in==0.9\n")
    assert "other versions" in cli("sdk", "list").stdout
    cli("sdk", "remove", "qualcomm")
    assert not list(sdks.iterdir())


@pytest.mark.parametrize("fault", ["hash", "library"])
def test_a_failed_install_leaves_nothing(fault, sdks, tmp_path):
    files = {name: source for name, source in stand_in_files(tmp_path).items() if "libQnnIr" not in name}
    wheel = build_wheel(tmp_path, files)
    pin(replace(wheel, sha256="0" * 64) if fault == "hash" else wheel)
    text = unwrapped(cli(*INSTALL, "--accept-license", status=3).output)
    assert ("DO NOT MATCH THE HASHES" if fault == "hash" else "libQnnIr.so: cannot open") in text
    assert not list(sdks.iterdir())


def test_it_refuses_another_platform_an_unknown_name_and_a_folder_that_is_not_its_own(sdks, monkeypatch):
    assert 'Did you mean "qualcomm"' in cli("sdk", "install", "qualcom", status=2).output
    (sdks / "qualcomm").mkdir(parents=True)
    assert "was not made by" in unwrapped(cli("sdk", "remove", "qualcomm", status=2).output)
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert "needs x86-64 Linux" in unwrapped(cli(*INSTALL, "--accept-license", status=3).output)
