"""Get ranges of bytes from a bucket, with a client that also works in a forked process.

obstore's threads do not survive the fork of a DataLoader's worker, and boto3's client takes
several times the processor time for a request.
"""

import os
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from robomill.core.address import Address
from robomill.core.errors import StoreError
from robomill.core.parallel import stop_if_given_up
from robomill.store.buckets import failures
from robomill.store.buckets.bucket import DIGEST_MARK, Stored, aws_session

CONNECTIONS = 64
_RETRIES = {"total": 5, "backoff_factor": 0.25}  # They span 7.5 s.
_TEMPORARY = (408, 429, 500, 502, 503, 504)
_REQUEST = {"redirect": False, "timeout": 30}
_CHUNK_BYTES = 2**24
_SIGNATURE_SECONDS = 60  # A store takes one for 15 minutes, but credentials get renewed.
_READ_ONLY = "https://www.googleapis.com/auth/devstorage.read_only"

Headers = dict[str, str]
_Signer = Callable[[str], Headers]


class Answer(NamedTuple):
    data: bytes
    size: int  # Of the whole object.
    tag: str
    digest: str | None  # What the mirror marked it with.


class RangeClient:
    """For any number of threads."""

    def __init__(self, root: Address) -> None:
        self._root, self._lock = root, threading.Lock()
        self._signed: dict[str, Headers] = {}
        self._signed_at = 0.0
        try:
            import urllib3

            endpoint, self._sign = self._signing(_amazon if root.scheme == "s3" else _google)
        except ModuleNotFoundError:
            raise failures.lacking_extra(root) from None
        self._base, place = f"{endpoint.rstrip('/')}/{root.bucket}", urllib.parse.urlsplit(endpoint)
        retries = urllib3.Retry(status_forcelist=_TEMPORARY, raise_on_status=False).new(**_RETRIES)
        options: Any = {"maxsize": CONNECTIONS, "block": True, "retries": retries}
        proxy = urllib.request.getproxies().get(place.scheme)
        is_direct = not proxy or urllib.request.proxy_bypass(place.netloc)
        # A manager looks for its pool in each request. Only a proxy needs the whole address.
        self._origin = f"{place.scheme}://{place.netloc}" if is_direct else ""
        self._http: Any = (
            urllib3.connection_from_url(endpoint, **options)
            if is_direct
            else urllib3.ProxyManager(str(proxy), **options)
        )
        self._lost = urllib3.exceptions.HTTPError

    def get(self, key: str, span: range | None = None) -> Answer:
        url, place = f"{self._base}/{urllib.parse.quote(key)}", replace(self._root, key=key)
        wanted = f"{span.start}-{span.stop - 1}" if span else None
        headers = self._headers(url) | ({"Range": f"bytes={wanted}"} if span else {})
        try:
            target = url.removeprefix(self._origin)
            given = self._http.urlopen("GET", target, headers=headers, **_REQUEST)
        except self._lost as error:
            raise failures.lost_connection(place, str(error), "dropped") from None
        if given.status not in (200, 206):
            answer = given.data.decode(errors="replace").replace(key, "")
            raise failures.refusal(place, str(given.status), answer) or AssertionError
        got, _, size = given.headers.get("Content-Range", "").removeprefix("bytes ").partition("/")
        if span and (got != wanted or len(given.data) != len(span)):
            raise StoreError(f"The store gave other bytes of {place} than were asked for.")
        mark = f"x-{'amz' if place.scheme == 's3' else 'goog'}-meta-{DIGEST_MARK}"
        tag = given.headers.get("ETag", "").strip('"')
        return Answer(given.data, int(size or len(given.data)), tag, given.headers.get(mark))

    def chunks(
        self, key: str, stored: Stored, start: int, stop: int | None = None
    ) -> Iterator[bytes]:
        """As `Bucket.chunks`, up to `stop`."""
        wanted = range(stored.size)[start:stop]
        for at in range(0, len(wanted), _CHUNK_BYTES):
            stop_if_given_up()
            answer = self.get(key, wanted[at : at + _CHUNK_BYTES])
            if Stored(answer.size, answer.tag or stored.tag) != stored:
                raise StoreError(f"{replace(self._root, key=key)} has changed. Open it again.")
            yield answer.data

    def _headers(self, url: str) -> Headers:
        """The range is not signed, so one signature serves many requests."""
        with self._lock:
            if time.time() > self._signed_at + _SIGNATURE_SECONDS:
                self._signed, self._signed_at = {}, time.time()
            if url not in self._signed:
                self._signed[url] = self._signing(lambda: self._sign(url))
            return self._signed[url]

    def _signing(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except Exception as error:
            if not type(error).__module__.startswith(("botocore", "google")):
                raise
            failure = failures.no_credentials(self._root, error)
        raise failure  # Out here, so that no log finds the cause, which can hold a secret.


def _amazon() -> tuple[str, _Signer]:
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest

    session, endpoint = aws_session()
    credentials, region = session.get_credentials(), session.region_name or "us-east-1"

    def sign(url: str) -> Headers:
        request = AWSRequest("GET", url)
        if credentials:  # A public bucket needs none.
            S3SigV4Auth(credentials.get_frozen_credentials(), "s3", region).add_auth(request)
        return dict(request.headers)

    return endpoint, sign


def _google() -> tuple[str, _Signer]:
    endpoint = os.environ.get("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")
    if os.environ.get("GOOGLE_SKIP_SIGNATURE") == "true":
        return endpoint, lambda _: {}
    import google.auth
    from google.auth.transport.requests import Request

    credentials, _ = google.auth.default([_READ_ONLY])

    def sign(url: str) -> Headers:
        if not credentials.valid:
            credentials.refresh(Request())
        return {"Authorization": f"Bearer {credentials.token}"}

    return endpoint, sign
