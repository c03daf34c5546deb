"""One bucket, through obstore."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from robomill.core.address import Address, is_plain_key
from robomill.core.errors import StoreError
from robomill.core.parallel import stop_if_given_up
from robomill.store.buckets import failures
from robomill.store.buckets.failures import CutOff, Missing

Result = TypeVar("Result")

TRANSFERS = 8  # At once. They wait for the network, so the cores do not limit them.
LARGEST_COPY = 5 * 2**30  # What S3 copies in one request.
_PART_BYTES, _MOST_PARTS = 8 * 2**20, 9_000
_MOST_RETRIES = 4
_RETRIES = {"max_retries": _MOST_RETRIES, "retry_timeout": timedelta(minutes=2)}
# A download may take any time while bytes arrive. An upload is silent until its part is through.
_READING = {"timeout": timedelta(days=1), "read_timeout": timedelta(seconds=60)}
_WRITING = {"timeout": timedelta(minutes=15)}
DIGEST_MARK = "robomill-digest"


class Stored(NamedTuple):
    size: int
    tag: str  # Changes with the content.


class Bucket:
    def __init__(self, address: Address, for_writing: bool = False) -> None:
        self._root = replace(address, key="")
        options = {"allow_http": True, **(_WRITING if for_writing else _READING)}
        config = {"client_options": options, "retry_config": _RETRIES}
        connect = _s3 if address.scheme == "s3" else _gcs
        self._store = self._call("", lambda: connect(address.bucket, config))

    def name_of(self, key: str) -> str:
        return str(replace(self._root, key=key))

    def listing(self, folder: str) -> Iterator[tuple[str, Stored]]:
        """obstore does not ask again for a page that was cut off, so the listing starts over."""
        seen: set[str] = set()
        for retries_left in range(_MOST_RETRIES, -1, -1):
            try:
                for key, stored in self._listing(folder):
                    if key not in seen:
                        seen.add(key)
                        yield key, stored
                return
            except CutOff:
                if not retries_left:
                    raise

    def _listing(self, folder: str) -> Iterator[tuple[str, Stored]]:
        pages = self._call(folder, lambda: iter(self._store.list(folder or None, chunk_size=1000)))
        while page := self._call(folder, lambda: next(pages, None)):
            stop_if_given_up()
            for entry in page:
                if entry["path"] == folder:  # What a console leaves to show an empty folder.
                    continue
                if not is_plain_key(entry["path"]):
                    raise self._no_path(entry["path"])
                yield entry["path"], _stored(entry)

    def find(self, key: str) -> Stored | None:
        try:
            return _stored(self._call(key, lambda: self._store.head(key)))
        except Missing:
            return None

    def read(self, key: str) -> bytes | None:
        try:
            return self._call(key, lambda: bytes(self._store.get(key).bytes()))
        except Missing:
            return None

    def chunks(self, key: str, stored: Stored, offset: int) -> Iterator[memoryview]:
        """Yield the bytes from `offset` on, of the very content that was listed."""
        options: dict[str, Any] = {"range": {"offset": offset}} if offset else {}
        answer = self._call(key, lambda: self._store.get(key, options=options))
        if _stored(answer.meta) != stored:
            raise StoreError(f"{self.name_of(key)} changed while it was fetched. Run again.")
        stream = iter(answer.stream(min_chunk_size=2**20))
        while chunk := self._call(key, lambda: next(stream, None)):
            stop_if_given_up()
            yield memoryview(chunk)

    def write(self, key: str, data: bytes) -> None:
        self._call(key, lambda: self._store.put(key, data, use_multipart=False))

    def upload(self, key: str, file: Path, digest: str) -> None:
        """The object appears whole or not at all, marked with the digest of its content."""
        part = max(_PART_BYTES, file.stat().st_size // _MOST_PARTS)
        options = {"attributes": {DIGEST_MARK: digest}, "chunk_size": part, "max_concurrency": 2}
        with file.open("rb") as content:
            self._call(key, lambda: self._store.put(key, content, **options))

    def digest_of(self, key: str) -> str | None:
        """Return what `upload` marked the object with. A copy has its original's mark."""
        answer = self._call(key, lambda: self._store.get(key, options={"head": True}))
        digest: str | None = answer.attributes.get(DIGEST_MARK)
        return digest

    def copy(self, original: str, key: str) -> None:
        self._call(key, lambda: self._store.copy(original, key))

    def _no_path(self, key: str) -> StoreError:
        return StoreError(f"{self._root} has the key {key!r}, which is no path. Rename it.")

    def _call(self, key: str, call: Callable[[], Result]) -> Result:
        try:
            return call()
        except ModuleNotFoundError:
            raise failures.lacking_extra(self._root) from None
        except Exception as error:
            is_local = isinstance(error, OSError) and error.errno
            is_of_the_client = type(error).__module__.startswith(("obstore", "pyo3", "botocore"))
            if is_local or not (is_of_the_client or isinstance(error, OSError | ValueError)):
                raise
            failure = self._explained(key, error)
        # Raised out here, so that no log finds the server's answer as its context. That answer
        # can repeat the request, with its key and token.
        raise failure

    def _explained(self, key: str, error: Exception) -> StoreError:
        kind, place = type(error).__name__, replace(self._root, key=key)
        text = str(error).replace(key, "") if len(key) > 3 else str(error)
        if type(error).__module__.startswith("botocore"):
            return failures.no_credentials(place, error)
        status = "403" * kind.startswith(("Permission", "Unauth"))
        status = status or "404" * isinstance(error, FileNotFoundError)
        status = next(iter(re.findall(r"status code: (\d{3})", text)), status)
        if refusal := failures.refusal(place, status, text):
            return refusal
        if odd := re.search(r'Path "(.{1,1024}?)"(?: contained|: Encountered)', str(error)):
            return self._no_path(odd[1])
        if re.search(r"(?i)token|credential|service account", text):
            return failures.no_credentials(place, error)
        return failures.lost_connection(place, text, "dropped" if "HTTP" in text else kind)


def _stored(entry: Any) -> Stored:
    return Stored(entry["size"], (entry["e_tag"] or entry["last_modified"].isoformat()).strip('"'))


def aws_session() -> tuple[Any, str]:
    """boto3 finds credentials and endpoint as the AWS command does: also in profiles and SSO."""
    import boto3

    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    return session, session.client("s3").meta.endpoint_url


def _s3(bucket: str, config: dict[str, Any]) -> Any:
    from obstore.auth.boto3 import Boto3CredentialProvider
    from obstore.store import S3Store

    session, endpoint = aws_session()
    if not re.fullmatch(r"https://s3[\w.-]*\.amazonaws\.com", endpoint):
        config["endpoint"] = endpoint
    if session.get_credentials() is None:  # A public bucket needs none.
        region = session.region_name or "us-east-1"
        return S3Store(bucket, region=region, skip_signature=True, **config)
    # boto3 renews credentials that have ten minutes left, so that is how long they surely last.
    provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
    provider()
    return S3Store(bucket, credential_provider=provider, **config)


def _gcs(bucket: str, config: dict[str, Any]) -> Any:
    from obstore.store import GCSStore

    return GCSStore(bucket, **config)
