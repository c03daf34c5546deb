"""What a store's failure means. The messages never repeat its words, which can hold secrets."""

import re

from robomill.core.address import Address
from robomill.core.errors import SettingsError, StoreError

_SIGN_IN = {
    "s3": "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and their rights.",
    "gs": "Check GOOGLE_APPLICATION_CREDENTIALS or `gcloud auth application-default login`, "
    "and the account's rights.",
}


class Missing(StoreError):
    """The bucket has no such key, or its object lacks the bytes that were asked for."""


class CutOff(StoreError):
    """An answer began, but did not arrive whole."""


def lacking_extra(place: Address) -> SettingsError:
    return SettingsError(
        f"{place} needs robomill's storage extra. In robomill's checkout, run "
        "`pip install '.[storage]'`."
    )


def no_credentials(place: Address, error: Exception) -> StoreError:
    kind = type(error).__name__
    return StoreError(
        f"No credentials for {place} could be loaded ({kind}). {_SIGN_IN[place.scheme]}"
    )


def refusal(place: Address, status: str, answer: str) -> StoreError | None:
    """None if neither the HTTP status nor the store's answer is known."""
    bucket = f"{place.scheme}://{place.bucket}"
    code = next(iter(re.findall(r"<Code>([A-Za-z]{1,40})</Code>", answer)), "")
    said = f" ({code or status})"
    if code == "NoSuchBucket":
        return StoreError(f"The bucket {bucket} does not exist. Check its name.")
    if status == "301" or code == "AuthorizationHeaderMalformed" or "redirect" in answer:
        return StoreError(f"{bucket} lies in another region. Set AWS_REGION to that one.")
    if status in ("401", "403") or "Token" in code:
        return StoreError(f"Access to {place} is refused{said}. {_SIGN_IN[place.scheme]}")
    if status == "404":
        return Missing(f"{place} is not there{said}. If it was just removed, run again.")
    if status:
        return StoreError(f"The store answered {status} for {place}{said}. Try again later.")
    return None


def lost_connection(place: Address, text: str, otherwise: str) -> StoreError:
    causes = r"(?i)connection refused|connection reset|timed out|dns error|certificate"
    cause = next(iter(re.findall(causes, text)), otherwise)
    return (CutOff if "response body" in text else StoreError)(
        f"The connection to {place} failed ({cause.lower()}). Check the network and the "
        "endpoint, and try again."
    )
