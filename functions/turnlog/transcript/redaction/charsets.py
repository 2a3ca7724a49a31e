"""The character sets other than UTF-8 in which emails and older programs write."""

from contextlib import suppress
from encodings import normalize_encoding
from encodings.aliases import aliases

_STATELESS = [
    *(f"cp{page}" for page in (866, 874, 932, 949, 950, *range(1250, 1259))),
    *(f"iso8859_{part}" for part in (2, 4, 5, 6, 7, 8, 9, 13, 15)),
    *("latin_1", "koi8_r", "koi8_u", "mac_roman", "tis_620"),
    *("shift_jis", "euc_jp", "euc_kr", "gb2312", "gbk", "gb18030", "big5"),
]
_SHIFTING = "iso2022_jp"
_LEAST_BYTES = 4  # a shorter text may be part of other characters by chance

# After an escape character, these switch ISO-2022-JP between pairs of bytes and ASCII.
TO_PAIRS, TO_ASCII = "$B", "(B"


def codec_of(label: str) -> str | None:
    """Only one from the list, since some of Python's other codecs take quadratic time."""
    name = normalize_encoding(label.partition("*")[0].lower())
    name = aliases.get(name, name)
    return name if name in (*_STATELESS, _SHIFTING, "utf_8") else None


def stateless_forms(text: str) -> list[str]:
    """The bytes of a text in each set that has its characters, with a character for each byte."""
    forms = {_form(text, codec) for codec in _STATELESS}
    return sorted(form for form in forms if len(form) >= _LEAST_BYTES and form != text)


def shifting_form(text: str) -> str | None:
    """The same in ISO-2022-JP, without the shifts at its ends, which it may share with others."""
    form = _form(text, _SHIFTING).removeprefix(f"\x1b{TO_PAIRS}").removesuffix(f"\x1b{TO_ASCII}")
    return form if len(form) >= _LEAST_BYTES and form != text else None


def _form(text: str, codec: str) -> str:
    with suppress(UnicodeError):
        return text.encode(codec).decode("latin-1")
    return ""
