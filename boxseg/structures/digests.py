"""Short fingerprints that tell whether something has changed."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A fingerprint of values that JSON can hold."""
    return content_digest(json.dumps(parts, sort_keys=True).encode())


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
