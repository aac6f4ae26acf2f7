"""New Python processes that need not spend seconds on importing torch.

This imports nothing of the course, so that such a process can run another copy of it.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
multiprocessing.set_forkserver_preload(["torch", "torch._dynamo", "matplotlib.figure"])


def as_python(words, folder, environment, outputs):
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream.fileno())
        stream.reconfigure(encoding="utf-8")
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        sys.path.insert(0, os.path.dirname(os.path.abspath(words[0])))
        runpy.run_path(words[0], run_name="__main__")


def run(words, *, env, capture_output, cwd=".", timeout=None):
    """Stands in for `subprocess.run` of `python SCRIPT ...` or `python -m MODULE ...`."""
    assert words[0] == sys.executable and capture_output
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, "out"), Path(scratch, "err")]
        child = CONTEXT.Process(target=as_python, args=(words[1:], cwd, dict(env), outputs))
        child.start()
        child.join(timeout)
        child.kill()  # if it is still running
        child.join()
        return CompletedProcess(words, child.exitcode, *map(Path.read_bytes, outputs))
