"""Get ranges of bytes from a bucket, with a client that also works in a forked process.

obstore's threads do not survive the fork of a DataLoader's worker. boto3 and urllib3 speak HTTP in
Python, and so keep the threads that decode waiting for the interpreter.
"""

import importlib
import os
import ssl
import threading
import time
import urllib.parse
import urllib.request
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from robomill.core.address import Address
from robomill.core.errors import StoreError
from robomill.core.parallel import stop_if_given_up
from robomill.store.buckets import failures
from robomill.store.buckets.bucket import DIGEST_MARK, Stored, aws_session

CONNECTIONS = 64
_PAUSES = [0, 0.5, 1, 2, 4]  # In seconds, before each retry.
_LOST, _BEYOND_THE_END = 0, 416
_TEMPORARY = (_LOST, 408, 429, 500, 502, 503, 504)
_TIMEOUT_SECONDS = 30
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
        self._idle: deque[Any] = deque()  # Each keeps its connection.
        try:
            self._curl = importlib.import_module("pycurl")
            endpoint, self._sign = self._signing(_amazon if root.scheme == "s3" else _google)
        except ModuleNotFoundError:
            raise failures.lacking_extra(root) from None
        self._base, place = f"{endpoint.rstrip('/')}/{root.bucket}", urllib.parse.urlsplit(endpoint)
        proxies = {} if urllib.request.proxy_bypass(place.netloc) else urllib.request.getproxies()
        trusted = ssl.get_default_verify_paths()
        self._options = {
            "PROXY": proxies.get(place.scheme, ""),
            "CAINFO": trusted.cafile,
            "CAPATH": trusted.capath,
            "CONNECTTIMEOUT": _TIMEOUT_SECONDS,
            "LOW_SPEED_LIMIT": 1,
            "LOW_SPEED_TIME": _TIMEOUT_SECONDS,
            "BUFFERSIZE": 2**17,
            "NOSIGNAL": True,
        }

    def get(self, key: str, span: range | None = None) -> Answer:
        url, place = f"{self._base}/{urllib.parse.quote(key)}", replace(self._root, key=key)
        wanted = f"{span.start}-{span.stop - 1}" if span else None
        asked = self._headers(url) | ({"Range": f"bytes={wanted}"} if span else {})
        status, headers, data = self._request(url, asked)
        for pause in _PAUSES:
            if status in _TEMPORARY:
                time.sleep(pause)
                status, headers, data = self._request(url, asked)
        got, _, size = headers.get("content-range", "").removeprefix("bytes ").partition("/")
        if span and (status == _BEYOND_THE_END or (size.isdigit() and int(size) < span.stop)):
            raise failures.Missing(f"{place} has become shorter. Open it again.")
        if status not in (200, 206):
            said = data.decode(errors="replace").replace(key, "")
            refusal = failures.refusal(place, str(status), said) if status != _LOST else None
            raise refusal or failures.lost_connection(place, said, "dropped")
        if span and (got != wanted or len(data) != len(span)):
            raise StoreError(f"The store gave other bytes of {place} than were asked for.")
        mark = f"x-{'amz' if place.scheme == 's3' else 'goog'}-meta-{DIGEST_MARK}"
        tag = headers.get("etag", "").strip('"')
        return Answer(data, int(size or len(data)), tag, headers.get(mark))

    def _request(self, url: str, asked: Headers) -> tuple[int, Headers, bytes]:
        """Return the status, headers and body, or `_LOST` with the cause as the body."""
        curl, lines, pieces = self._curl, list[bytes](), list[bytes]()
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = curl.Curl()
            for name, value in self._options.items():
                if value is not None:
                    handle.setopt(getattr(curl, name), value)
        handle.setopt(curl.URL, url)
        handle.setopt(curl.HTTPHEADER, [f"{name}: {value}" for name, value in asked.items()])
        handle.setopt(curl.HEADERFUNCTION, lines.append)
        handle.setopt(curl.WRITEFUNCTION, pieces.append)
        try:
            handle.perform()
        except curl.error as error:
            return _LOST, {}, f"{error} {os.strerror(handle.getinfo(curl.OS_ERRNO))}".encode()
        status, data = handle.getinfo(curl.RESPONSE_CODE), b"".join(pieces)
        pieces.clear()  # The handle still refers to them.
        self._idle.append(handle)
        fields = (line.decode("latin-1").partition(":") for line in lines)
        return status, {name.lower(): value.strip() for name, _, value in fields}, data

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
