"""Two gloo ranks on loopback, and kill -9."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, final_hash, free_port, process, read_json, script, storylm, write_corpus

from storylm.runs.folder import open_run
from storylm.runs.loading import load_trained

pytestmark = pytest.mark.slow
RECIPE = ("--layers", 1, "--width", 32, "--batch", 5, "--steps", 20)
# One rank takes 3 parts of the batch, and the other 2.
EXECUTION = ("--device", "cpu", "--precision", "fp32", "--threads", 1, "--micro-batch", 1)
WATCHED = """
import os, runpy, subprocess, sys, time
from pathlib import Path

del sys.argv[0]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    for _ in range(100):  # a thread that has ended stays listed for a moment
        threads = subprocess.getoutput(f"cat /proc/{os.getpid()}/task/*/comm")
        if "gloo" not in threads:
            break
        time.sleep(0.1)
    Path(f"threads{os.environ['RANK']}.txt").write_text(threads)
"""


def torchrun(*options, forked=False):
    """Forked ranks start sooner, as they have torch already."""
    address = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node", 2, *address)
    day3 = (ROOT / "day3_train.py", *RECIPE, *EXECUTION, *options)
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    if forked:
        return script(*launcher, "--start-method", "fork", "--run-path", "--", *day3, env=env)
    Path("watched.py").write_text(WATCHED, "utf-8")
    return process(sys.executable, *launcher, "--", "watched.py", *day3, env=env)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_match_one_process_and_stop_and_resume(frozen):
    storylm("day3-train", *RECIPE, *EXECUTION, "--run", "one")
    assert torchrun("--run", "two").out.count("weights_sha256") == 1
    for rank in (0, 1):  # a thread that outlives its group can abort Python as it exits
        assert "gloo" not in Path(f"threads{rank}.txt").read_text("utf-8")
    assert read_json("two/run.json")["stretches"][0]["execution"]["ranks"] == 2
    one, two = (load_trained(open_run(Path(name))).model.state_dict() for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-4, rtol=0)
    stopped = torchrun("--run", "stopped", "--stop-after", 7, forked=True)
    assert "saved at step 7" in stopped and "torchrun --nproc-per-node 2" in stopped
    assert "Resuming from step 7" in torchrun("--run", "stopped", forked=True)
    assert final_hash("stopped") == final_hash("two")


def test_kill_9_loses_nothing():
    kills = (sys.executable, ROOT / "tests/kills.py", "--kills", 5)
    assert "All 5 kills" in process(*kills, "--from", write_corpus())
