"""A C compiler that a test can hold up, and the folders that it works in."""

import os
import time
from pathlib import Path

# While `hold` exists, it starts a child that lasts as long as `held`, and adds its number to that.
SCRIPT = """#!/bin/sh
here=$(dirname "$0")
if [ -e "$here/hold" ]; then
  (while [ -e "$here/held" ]; do sleep 0.02; done) &
  echo $! >> "$here/held"
  wait
fi
exec cc "$@"
"""


def wait_until(condition):
    """The test's cap ends a wait that would not."""
    while not condition():
        time.sleep(0.005)


def is_running(process):
    try:
        state = Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state not in "ZX"


class Compiler:
    """Every path in it would mean something else to a shell."""

    def __init__(self, folder):
        self.folder = Path(folder) / "a b; $(c) 'd"
        self.cache = self.folder / "my cache"
        self.temporary = self.folder / "my tmp"
        self.temporary.mkdir(parents=True, exist_ok=True)
        script = self.folder / "my cc"
        if not script.exists():
            script.write_text(SCRIPT)
            script.chmod(0o700)
        self.settings = {
            "QUOREM_CC": str(script),
            "QUOREM_CACHE_DIR": str(self.cache),
            "TMPDIR": str(self.temporary),
        }

    def use(self):
        """Before the process makes its first tensor."""
        os.environ.update(self.settings)
        return self

    def hold(self):
        (self.folder / "held").write_text("")
        (self.folder / "hold").touch()

    def held(self, count=1):
        """Waits until so many compilations are held, and returns their children's numbers."""
        wait_until(lambda: (self.folder / "held").read_text().count("\n") >= count)
        return [int(line) for line in (self.folder / "held").read_text().split()]

    def hold_no_more(self):
        (self.folder / "hold").unlink(missing_ok=True)

    def release(self):
        self.hold_no_more()
        (self.folder / "held").unlink()

    def entries(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())

    def litter(self):
        return sorted(self.temporary.iterdir())
