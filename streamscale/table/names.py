"""Matches the names that a user or a scaler gives to the columns of a file."""

import re
import unicodedata
from collections.abc import Hashable

# Between two digits, a space or an underscore counts: `lag_1_1` is not `lag_11`.
_IGNORED = re.compile(r"(?<![0-9]) | (?![0-9])")


def name_key(name: Hashable) -> str:
    """Return a key for comparing names that ignores letter case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().removeprefix("# ")
    text = " ".join(text.replace("_", " ").split())
    return _IGNORED.sub("", text) if " " in text else text
