import os

import pytest

from delegatebench.runtime import cache_store
from delegatebench.runtime.cache_store import CacheUnusableError, cache_key, open_cache, open_descriptor_cache
from tests.support.runtimes import dense


def payload(key):
    return key.encode() * 200


def use(place, key):
    """The status, having checked that the payload is the key's own."""

    def build(file):
        file.write(payload(key))
        return 12.5

    entry = (open_descriptor_cache if isinstance(place, int) else open_cache)(place, key, build)
    with entry.file as file:
        file.seek(0)
        assert (file.read(), entry.cold_init_ms) == (payload(key), 12.5)
    return entry.status


def test_keys_follow_content_and_facts():
    keys = [
        cache_key(dense(seed)[0].source.sha256, flags=flags)
        for seed, flags in [(0, 3), (0, 3), (1, 3), (0, 7)]
    ]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_makes_directories_and_follows_links(tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / "new" / "cache")
    assert [use(link, "a"), use(target, "a"), use(link, "bb")] == ["miss", "hit", "rebuilt"]
    assert link.is_symlink()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1] + b"!",
        lambda data: bytes(len(data)),
        lambda data: data[:9],
        lambda data: data + b"!",
    ],
)
def test_damage_is_rebuilt(tmp_path, damage):
    use(path := tmp_path / "cache", "a")
    path.write_bytes(damage(path.read_bytes()))
    assert [use(path, "a"), use(path, "a")] == ["rebuilt", "hit"]


@pytest.mark.parametrize("was_a_cache", [False, True])
def test_never_overwrites_someone_elses_file(tmp_path, was_a_cache):
    path = tmp_path / "cache"
    if was_a_cache:
        use(path, "a")
    path.write_text("my notes")
    with pytest.raises(CacheUnusableError, match="did not write"):
        use(path, "a")
    with path.open("r+b") as file, pytest.raises(CacheUnusableError, match="did not write"):
        use(file.fileno(), "a")
    assert path.read_text() == "my notes"


def test_places_that_cannot_hold_a_cache(tmp_path):
    (tmp_path / "file").touch()
    pipe = os.pipe()
    with (tmp_path / "file").open("rb") as read_only:
        for place in (tmp_path, tmp_path / "file" / "cache", pipe[1], read_only.fileno()):
            with pytest.raises(CacheUnusableError):
                use(place, "a")
    for end in pipe:
        os.close(end)


def test_a_failed_build_loses_nothing(tmp_path):
    use(path := tmp_path / "cache", "a")
    with pytest.raises(ZeroDivisionError):
        open_cache(path, "b", lambda file: file.write(b"half") / 0)
    assert use(path, "a") == "hit"
    assert not list(tmp_path.glob("*.partial"))


def test_an_interruption_after_either_manifest_leaves_the_file_ours(tmp_path, monkeypatch):
    write = cache_store._write_manifest
    for payloads, survivor in [(2, "a"), (1, "bb")]:

        def interrupted(target, *listed, payloads=payloads):
            if len(listed) == 2:
                write(target, *listed)
            if len(listed) == payloads:
                raise KeyboardInterrupt

        use(path := tmp_path / survivor, "a")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(cache_store, "_write_manifest", interrupted)
            use(path, "bb")
        assert [use(path, survivor), use(path, "ccc")] == ["hit", "rebuilt"]


def test_a_descriptor(tmp_path):
    with (tmp_path / "cache").open("w+b", buffering=0) as file:
        assert [use(file.fileno(), key) for key in ("bb", "bb", "a", "a")] == [
            "miss",
            "hit",
            "rebuilt",
            "hit",
        ]
        file.seek(-1, os.SEEK_END)
        file.write(b"!")
        assert use(file.fileno(), "a") == "rebuilt"
