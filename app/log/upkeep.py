"""Verifying, redacting, pruning and rebuilding."""

from turnlog.log.base import Base


class Upkeep(Base):
    pass
