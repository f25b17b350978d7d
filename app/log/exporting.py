"""Writing the log in other formats."""

from turnlog.log.base import Base


class Exporting(Base):
    pass
