"""The sweeper, with every kind of job registered."""

from turnlog.core.admin import erasure, store_deletion, tokens  # noqa: F401
from turnlog.core.extraction import inbox, schedules  # noqa: F401
from turnlog.core.jobs.runner import Report, sweep, sweep_some
from turnlog.core.memory import cleanup, resends, vectors  # noqa: F401
from turnlog.core.sessions import sharing, transfer  # noqa: F401

__all__ = ["Report", "sweep", "sweep_some"]
