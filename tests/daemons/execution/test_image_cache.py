"""The cache of images: when it fetches, whom it serves and what it drops."""

import asyncio
import itertools

import pytest

from roost.daemons.execution.runtimes.image_cache import IMAGE, ImageCache


class Node:
    def __init__(self, root, max_kib=1000):
        self.root, self.cache, self.fetches = root, ImageCache(str(root / "cache"), max_kib), 0
        self._serials = itertools.count()

    async def obtain(self, key, cluster=1, write=lambda path: path.write_bytes(b"x" * 100_000)):
        (work := self.root / f"run{next(self._serials)}").mkdir()

        async def fetch(_is_cached):
            self.fetches += 1
            await asyncio.sleep(0)
            write(work / IMAGE)

        await self.cache.obtain(key, cluster, str(work), str(work / "link"), fetch)
        return work / "link"


@pytest.mark.parametrize(
    ("requests", "fetches"),
    [
        ([("ada", 1)] * 3, 1),
        ([("ada", 1), ("ada", 2), ("ada", 1)], 2),
        ([("ada", 1), ("ada", None)], 1),
        ([("ada", None), ("bob", None)], 2),
    ],
)
def test_runs_that_start_together_share_a_fetch(tmp_path, requests, fetches):
    async def scenario():
        await asyncio.gather(*(node.obtain(*request) for request in requests))

    node = Node(tmp_path)
    asyncio.run(scenario())
    assert node.fetches == fetches


def test_the_image_used_longest_ago_goes_and_its_run_keeps_it(tmp_path):
    async def scenario():
        return [await node.obtain(key) for key in "abaca"]

    node = Node(tmp_path, max_kib=250)
    links = asyncio.run(scenario())
    assert node.fetches == 3
    assert len(list((tmp_path / "cache").iterdir())) == 2
    assert (links[1].stat().st_nlink, links[1].stat().st_size) == (1, 100_000)


def test_a_link_is_not_taken_for_an_image(tmp_path):
    (other := tmp_path / "other").touch(0o600)
    with pytest.raises(OSError, match="not a plain file"):
        asyncio.run(Node(tmp_path).obtain("a", write=lambda path: path.symlink_to(other)))
    assert other.stat().st_mode & 0o777 == 0o600
