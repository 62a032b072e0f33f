"""Finds and runs the binary. It lies outside the package, so that the command doesn't wait for numpy's import."""

import os
import signal
import sys

PATH = os.path.join(os.path.dirname(__file__), "segivf", "bin", "segivf.exe" if os.name == "nt" else "segivf")


def main() -> None:
    if sys.platform == "win32":  # which has no exec
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # The binary gets Ctrl-C too.
        sys.exit(subprocess.call([PATH, *sys.argv[1:]]))
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the binary would inherit that.
        os.execv(PATH, [PATH, *sys.argv[1:]])
