"""Call the Hub: wait out rate limits, and explain failures without repeating the request."""

import re
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError

from pipeline.findings import Unreadable

Result = TypeVar("Result")

_MOST_WAITS = 12
_LONGEST_WAIT_SECONDS = 310  # The Hub counts requests per five minutes.
_SIGN_IN = "Check the name. For a private or gated repo, run `hf auth login` or set HF_TOKEN."


def call_hub(repo: str, call: Callable[[], Result], waits: int = _MOST_WAITS) -> Result:
    waited = 0
    while True:
        try:
            return call()
        except Exception as error:  # The client's HTTP library, and so its errors, vary by release.
            answer = _http_error(error)
            if answer is None or answer.response.status_code != 429 or waited == waits:
                raise _explained(repo, error) from None
            headers = answer.response.headers
            stated = re.match(r"(\d+)$", headers.get("Retry-After", "")) or re.search(
                r"\bt=(\d+)", headers.get("RateLimit", "")
            )
        seconds = min(int(stated[1]) if stated else 2**waited, _LONGEST_WAIT_SECONDS)
        print(f"The Hub limits the rate of requests; waiting {seconds} s.", file=sys.stderr)
        time.sleep(seconds)
        waited += 1


def _http_error(error: BaseException | None) -> HfHubHTTPError | None:
    while error is not None and not isinstance(error, HfHubHTTPError):
        error = error.__cause__
    return error


def _explained(repo: str, error: Exception) -> Unreadable:
    answer = _http_error(error)
    if isinstance(error, HFValidationError):
        return Unreadable(
            "setting-wrong", f"`hub`: {repo!r} is no repo name.", "Write it as owner/name."
        )
    if isinstance(answer, RevisionNotFoundError):
        problem, remedy = f"{repo} has no such revision.", "Correct `revision`."
    elif answer is not None and answer.response.status_code in (401, 403, 404):
        problem, remedy = (
            f"{repo} does not exist, or is private and your token gives no access.",
            _SIGN_IN,
        )
    elif answer is not None:
        problem, remedy = (
            f"The Hub answered {answer.response.status_code} for {repo}.",
            "Try again later.",
        )
    elif isinstance(error, OSError) and error.errno and error.filename:
        problem, remedy = (
            f"{repo}: {error}.",
            "Make room in the Hub cache, or move it with HF_HOME.",
        )
    else:
        problem = f"The Hub cannot be reached for {repo} ({type(error).__name__})."
        remedy = "Check the network, HF_ENDPOINT and HF_HUB_OFFLINE, or give a local `path`."
    return Unreadable("source-unavailable", problem, remedy)
