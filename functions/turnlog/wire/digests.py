"""How a caller's string is named wherever the string itself must not be kept."""

from base64 import urlsafe_b64encode
from hashlib import blake2b


def digest(*parts: str) -> str:
    """Distinct tuples give distinct digests, as long as only the last part is a caller's."""
    hashed = blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=18)
    return urlsafe_b64encode(hashed.digest()).decode()
