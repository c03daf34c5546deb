"""moto's S3 server on loopback, which notes each request and fails where a test says so."""

import contextlib
import logging
import os
import threading
import uuid
from typing import NamedTuple

import boto3
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

KEY_ID, SECRET, TOKEN = "AKIADUMMYKEYID0000", "dummy-secret-0000", "dummy-token-0000"

_APP, _SESSION = create_backend_app("s3"), boto3.Session(KEY_ID, SECRET)


class Call(NamedTuple):
    verb: str  # An HTTP method, or LIST or COPY.
    key: str
    range: str | None


class Store:
    """One new bucket. `fault(call, answer)` may return a response in place of `answer()`."""

    def __init__(self):
        self.bucket = f"lab{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.bucket}"
        self.calls, self.fault = [], None
        self._app, self._one_at_a_time = _APP, threading.Lock()
        self.server = make_server("127.0.0.1", 0, Request.application(self._serve), threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"

    def _serve(self, request):
        def answer():
            with self._one_at_a_time:
                return Response.from_app(self._app, request.environ, buffered=True)

        if "Boto3" in request.user_agent.string:  # The test's own.
            return answer()
        verb = "LIST" if "list-type" in request.args else request.method
        verb = "COPY" if "x-amz-copy-source" in request.headers else verb
        call = Call(verb, request.path[1:].partition("/")[2], request.headers.get("Range"))
        self.calls.append(call)
        response = self.fault(call, answer) if self.fault else None
        return answer() if response is None else response

    def taken(self, *verbs):
        """Return the keys of these requests since the last call."""
        calls, self.calls = self.calls, []
        return [call.key for call in calls if call.verb in verbs]

    def put(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def remove(self, key):
        self.client.delete_object(Bucket=self.bucket, Key=key)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=prefix
        )
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def upload(self, folder, prefix):
        files = {f"{prefix}/{f.relative_to(folder)}": f for f in folder.rglob("*") if f.is_file()}
        for key, file in files.items():
            self.put(key, file.read_bytes())
        return sorted(files)

    def download(self, prefix, folder):
        for key in self.keys(f"{prefix}/"):
            file = folder / key.removeprefix(f"{prefix}/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self.get(key))
        return folder


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def assert_no_credential(data):
    assert not [secret for secret in (KEY_ID, SECRET, TOKEN) if secret.encode() in data]


def refusal(status=403, code="AccessDenied"):
    """As S3's, it repeats what the request was signed with."""
    echo = f"<AWSAccessKeyId>{KEY_ID}</AWSAccessKeyId><Token-0>{TOKEN}</Token-0>"
    return Response(f"<Error><Code>{code}</Code>{echo}</Error>", status)


def cut_off(response, after):
    """The connection ends after this many bytes of the body."""
    data = response.get_data()

    def body():
        yield data[:after]
        raise ConnectionResetError

    return Response(body(), response.status, response.headers)


@contextlib.contextmanager
def serving():
    """The environment names this server and dummy credentials, and no other host is ever asked."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    store = Store()
    environment = {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": store.endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [n for n in os.environ if n.startswith(("AWS_", "GOOGLE_", "SERVICE_ACC"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        threading.Thread(target=store.server.serve_forever, args=(0.02,), daemon=True).start()
        store.client = _SESSION.client("s3", "us-east-1", endpoint_url=store.endpoint)
        store.client.create_bucket(Bucket=store.bucket)
        try:
            yield store
        finally:
            store.server.shutdown()
            store.server.server_close()
