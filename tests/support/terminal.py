"""The installed command on a real pseudo-terminal, which controls it as a shell's would."""

import os
import re
import select
import subprocess
import sys
import termios
import time

from support.cli import TURNLOG

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_LOGIN = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execv(sys.argv[2], sys.argv[2:])"  # noqa: E501


class Terminal:
    def __init__(self, *arguments):
        self._ours, self._theirs = os.openpty()
        termios.tcsetwinsize(self._ours, (30, 100))
        login = [sys.executable, "-c", _LOGIN, os.ttyname(self._theirs), TURNLOG]
        env = {**os.environ, "TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self._process = subprocess.Popen([*login, *map(str, arguments)], env=env)
        self.raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._ours)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def expect(self, words):
        """Waits until they appear, after whatever was expected before."""
        self._read_until(lambda: words in self.text[self._seen :])
        self._seen = self.text.index(words, self._seen) + len(words)

    def exit_code(self):
        self._read_until(lambda: self._process.poll() is not None and not self._has_output(0))
        assert "Traceback" not in self.text, self.text
        return self._process.returncode

    def _has_output(self, seconds):
        return select.select([self._ours], [], [], seconds)[0]

    def _read_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text[-2000:]
            if self._has_output(0.02):
                self.raw += os.read(self._ours, 65536)
