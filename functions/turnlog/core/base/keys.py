"""The table's key space. Callers' strings enter keys only as digests.

| Partition                     | Rows                                                        |
|-------------------------------|-------------------------------------------------------------|
| session-stores, memory-stores | Stores                                                      |
| h#                            | One head                                                    |
| l#                            | The blocks and blobs of one incarnation                     |
| d#, a#, c#, f#, o#            | Directories: by store, actor, parent, source, copied actor  |
| e#                            | Memory entry IDs                                            |
| i#                            | Marks of what was imported                                  |
| r#                            | The notice that a change of an entry was resent             |
| x#                            | Erasure locks                                               |
| u#                            | Shared state of format 1                                    |
| t#, j#, audit#                | Tokens, jobs and the audit trail                            |
"""

from datetime import UTC, datetime, timedelta
from enum import StrEnum

from turnlog.core.base import shards
from turnlog.table.contract import Key
from turnlog.wire.digests import digest as digest

TOKENS = "t"
JOBS = "j"
AUDIT = "audit"

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Namespace(StrEnum):
    """A store's UID with one of these suffixes names its streams of one kind."""

    SESSIONS = ""
    MEMORY = ".m"
    SHARED_STATE = ".s"

    @classmethod
    def of(cls, namespace: str) -> "Namespace":
        return cls(namespace.removeprefix(store_uid(namespace)))


def store_uid(namespace: str) -> str:
    return namespace.partition(".")[0]


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND


def sortable(time: datetime) -> str:
    return f"{microseconds(time):015x}"


def head_id(namespace: str, name: str) -> str:
    """`name` is the digest of a session's ID, or of the actor whose memory or state it is."""
    return digest(namespace, name)


def head(identifier: str) -> Key:
    return Key(f"h#{identifier}", "h")


def head_id_of(key: Key) -> str:
    return key.partition.removeprefix("h#")


def of_actor(namespace: str, actor: str) -> str:
    return f"a#{digest(namespace, actor)}"


def of_store(namespace: str) -> str:
    return f"d#{namespace}"


def children_of(incarnation: str) -> str:
    return f"c#{incarnation}"


def forks_of(namespace: str, session: str) -> str:
    return f"f#{digest(namespace, session)}"


def copies_from(namespace: str, actor: str) -> str:
    """Lists other actors' sessions that hold an actor's words."""
    return f"o#{digest(namespace, actor)}"


def erasure_lock(uid: str, actor: str) -> Key:
    return Key(shards.of(f"x#{uid}", actor), actor)


def entry_ids(namespace: str) -> str:
    return f"e#{namespace}"


def imports(uid: str) -> str:
    return f"i#{uid}"


def resend_notice(commit_id: bytes) -> Key:
    return Key(f"r#{commit_id.hex()}", "r")


def store(kind: str, store_id: str) -> Key:
    return Key(kind, store_id)


def token(token_id: str) -> Key:
    return Key(shards.of(TOKENS, token_id), token_id)
