"""Bringing transcripts in."""

from turnlog.log.base import Base


class Importing(Base):
    pass
