"""How the adapters name their sessions, which the server follows when it forks one."""

import json
import re
from hashlib import sha256

# In a session's metadata.
ADAPTER = "turnlog.adapter"
SHARED_WITH = "turnlog.shared_with"  # digests of the other actors who have spoken in it
ADK_APP, ADK_SESSION = "adk_app", "adk_session_id"
CLAUDE_PROJECT, CLAUDE_SESSION = "claude.project_key", "claude.session_id"

USAGE_PREFIX = "turnlog.usage/"  # of a state key, followed by DAY/MODEL


def is_reserved(key: str) -> bool:
    """Whether Turnlog or an adapter finds something by this key of metadata or state."""
    return key in (ADK_APP, ADK_SESSION) or key.startswith(("turnlog.", "claude."))


def digest(*names: str | None) -> str:
    return sha256(json.dumps(names).encode()).hexdigest()[:26]


def adk_id(app_name: str, user_id: str, session_id: str) -> str:
    """Starts with ADK's ID, for people, and has only characters that Google accepts."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "-", session_id[:36])
    return f"{readable}-{digest(app_name, user_id, session_id)}"


def claude_id(*parts: str) -> str:
    """From a project's key, a session's ID and perhaps a subagent's path."""
    return ":".join(part.replace("\\", "\\\\").replace(":", "\\:") for part in parts)
