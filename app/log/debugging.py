"""Explaining, replaying and forking."""

from turnlog.log.sessions import Sessions


class Debugging(Sessions):
    pass
