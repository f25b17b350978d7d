"""Ends all that a program started: every process of its session, in whichever group.

It is also run as a program, when turnlog is gone, so it imports only the standard library.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen

MAX_LOOKS = 200  # a process of another user cannot be stopped, and may fork for ever

# Is told a session, and runs this file on it when its input closes, as it does if turnlog dies.
_WATCHDOG = 'read id && { read _; [ "$0" = 0 ] || sleep "$0"; exec "$@" "$id"; }'


@contextmanager
def session_guard(grace: int = 0) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes a session's leader. That session ends when the block does.

    If turnlog is killed first, it ends `grace` seconds later.
    """
    command = ["/bin/sh", "-c", _WATCHDOG, str(grace), sys.executable, "-I", "-S", __file__]
    # Python may need the loader's paths to start.
    env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    session = 0
    with Popen(
        command, 0, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=env, start_new_session=True
    ) as watchdog:

        def guard(leader: int) -> None:
            nonlocal session
            session = leader
            assert watchdog.stdin
            watchdog.stdin.write(b"%d\n" % leader)

        try:
            yield guard
        finally:
            # If this is cut short, or has no descriptor to list processes with, the watchdog acts.
            with suppress(OSError):
                if session:
                    _end(session)
                watchdog.kill()


def _end(session: int) -> None:
    # A shell that saw its child end would go on to its next command. So all are frozen first,
    # parents before children, and killed in the other order, since an orphan is woken up.
    try:
        if _signal_all(session, signal.SIGSTOP, youngest_first=False):
            _signal_all(session, signal.SIGKILL, youngest_first=True)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(session, signal.SIGKILL)


def _signal_all(session: int, number: int, youngest_first: bool) -> bool:
    """Looks again until nothing can have forked unseen. False if the session was empty."""
    seen: set[int] = set()
    found = False
    for _ in range(MAX_LOOKS):
        settled = True
        for pid in sorted(_processes() - seen, reverse=youngest_first):
            seen.add(pid)
            try:
                group = os.getpgid(pid)
                if os.getsid(pid) == session:
                    found, settled = True, False
                    os.killpg(group, number)  # reaches the children that it is just forking
                    os.kill(pid, number)  # it may have changed its group
            except ProcessLookupError:
                settled = False  # it may have left a child
            except PermissionError:
                pass
        if settled:
            break
    return found


def _processes() -> set[int]:
    if sys.platform == "linux":
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    with Popen(["/bin/ps", "-A", "-o", "pid="], stdin=DEVNULL, stdout=PIPE) as ps:
        return set(map(int, ps.communicate()[0].split())) - {ps.pid}


if __name__ == "__main__":
    _end(int(sys.argv[1]))
