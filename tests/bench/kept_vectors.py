"""The local model's vectors of the benchmarks' texts, made once and kept for all sides and runs."""

import os
import sqlite3
from contextlib import closing
from functools import cache
from hashlib import sha256
from pathlib import Path

from turnlog.models import local
from turnlog.models.embedder import MAX_TEXT_CHARS

FILE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnlog/vectors.sqlite"
_real_embed = local.LocalModel.embed


def keep(texts):
    """Make those that are missing."""
    with closing(_open()) as kept:
        for text in map(_start, texts):
            if not _read(kept, text):
                (vector,) = _real_embed(_model(), [text], 300)
                kept.execute("REPLACE INTO vectors VALUES (?, ?)", (_key(text), vector.tobytes()))
        kept.commit()


def embed(model, texts, timeout_seconds):
    """Stands in for `LocalModel.embed`, which still gets every text that was not kept."""
    import numpy as np

    with closing(_open()) as kept:
        found = [_read(kept, text) for text in texts]
    return [
        np.frombuffer(data, np.float32) if data else _real_embed(model, [text], timeout_seconds)[0]
        for text, data in zip(texts, found, strict=True)
    ]


def of(texts):
    """As lists, for a peer. Turnlog gives none to a text that is not English, but this does."""
    return [vector.tolist() for vector in embed(_model(), [*map(_start, texts)], 300)]


@cache
def _model():
    return local.LocalModel()


def _open():
    FILE.parent.mkdir(parents=True, exist_ok=True)
    kept = sqlite3.connect(FILE, timeout=300)
    kept.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return kept


def _read(kept, text):
    row = kept.execute("SELECT vector FROM vectors WHERE key = ?", (_key(text),)).fetchone()
    return row and row[0]


def _start(text):
    return text.strip()[:MAX_TEXT_CHARS]


def _key(text):
    return sha256(f"{local.NAME} {text}".encode()).digest()
