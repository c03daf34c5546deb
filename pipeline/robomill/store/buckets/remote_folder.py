"""The files of a stamped folder that lies in a bucket, read in place and never taken on trust."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial

import xxhash

from robomill.core.address import Address
from robomill.core.errors import NotTrainingData
from robomill.core.pool import PerProcess
from robomill.store.buckets.failures import Missing
from robomill.store.buckets.mirror import Contents
from robomill.store.buckets.ranges import CONNECTIONS, Answer, RangeClient
from robomill.store.records import parse
from robomill.store.stamps import STAMP, Stamp


@cache
def fetchers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CONNECTIONS)


os.register_at_fork(after_in_child=fetchers.cache_clear)


class RemoteFolder:
    """The stamp lists the files, so reading needs no right to list the bucket."""

    def __init__(self, address: Address, beside: "RemoteFolder | None" = None) -> None:
        """`beside` lies in the same bucket, and shares its connections."""
        self.address = address
        self._client: PerProcess[RangeClient] = (
            beside._client if beside else PerProcess(partial(RangeClient, address))
        )
        version = re.fullmatch(r"((?:.*/)?versions/[0-9a-f]+)(?:/(.*))?", address.key)
        listed = version and fetchers().submit(self._whole, f"{version[1]}.json")
        if (stamp := parse(stamped := self._whole(address.below(STAMP)), Stamp)) is None:
            raise NotTrainingData(
                f"{address} holds nothing that `robomill run` finished. Give the address of a "
                "folder in a version, such as s3://BUCKET/versions/ID/training/train/ROBOT. For "
                f"any other data, `robomill.open({str(address)!r}).windows(horizon=16)` gives such "
                "items, not normalised."
            )
        self.key, self.sizes = stamp.key, {name: own[0] for name, own in stamp.files.items()}
        self._digests, self._tags = dict(stamp.checksums), dict[str, str]()
        if version and listed and (contents := parse(listed.result(), Contents)):
            for name in (STAMP, *self.sizes):
                if entry := contents.files.get(f"{version[2]}/{name}" if version[2] else name):
                    self._digests[name], self._tags[name] = entry.xxh3_128, entry.etag
        if self._digests.get(STAMP) not in (None, xxhash.xxh3_128_hexdigest(stamped)):
            raise self._changed(STAMP)

    def _whole(self, key: str) -> bytes:
        try:
            return self._client().get(key).data
        except Missing:
            return b""

    def read_all(self, names: Iterable[str]) -> dict[str, bytes]:
        present = [name for name in names if name in self.sizes]
        return dict(zip(present, fetchers().map(self.read, present), strict=True))

    def read(self, name: str, span: range | None = None) -> bytes:
        try:
            answer = self._client().get(self.address.below(name), span)
        except Missing:
            answer = None
        if answer is None or not self._is_same(name, answer, span is None):
            raise self._changed(name)
        return answer.data

    def _changed(self, name: str) -> NotTrainingData:
        return NotTrainingData(
            f"{replace(self.address, key=self.address.below(name))} was changed or removed, "
            "so this is not the data that passed the checks. Delete that object, and mirror "
            "the version again."
        )

    def _is_same(self, name: str, answer: Answer, is_whole: bool) -> bool:
        """A copy in another bucket may have another tag, but keeps the mirror's mark."""
        if answer.size != self.sizes[name]:
            return False
        if digest := self._digests.get(name):
            if is_whole:
                return xxhash.xxh3_128_hexdigest(answer.data) == digest
            if answer.digest == digest:
                return True
        return answer.tag == self._tags.setdefault(name, answer.tag)
