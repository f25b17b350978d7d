"""Usage and SQL."""

from turnlog.log.base import Base


class Analytics(Base):
    pass
