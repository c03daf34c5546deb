"""Take what to do out of a remedy's own text."""

import json
import re
import shlex


def said(cli, code, *call):
    """Return the findings of one code that `robomill check` gives."""
    findings = json.loads(cli("check", *call, "--json").out)["findings"]
    return [finding for finding in findings if finding["code"] == code]


def quoted(remedy, wanted):
    """Return the one text in backticks that fits."""
    (text,) = (text for text in re.findall("`([^`]+)`", remedy) if re.search(wanted, text))
    return text


def pasted(remedy, wanted, *values):
    """Split it as a shell does. `values` are those that the remedy leaves to the user."""
    words = shlex.split(quoted(remedy, wanted))
    if words[-1].endswith("=VALUE"):
        return [*words[:-1], words[-1].replace("VALUE", str(*values))]
    return [*words, *values]
