import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import delegatebench as db
from delegatebench.targets.worker import Worker
from tests.support.cli import cli, saved
from tests.support.field_cases import endless_loop


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def test_native_output_does_not_disturb_the_replies():
    with Worker("the test") as worker:
        assert worker.run(os.write, 1, b"chatter\n") == 8
        worker.create(list, [3, 1])
        assert worker.call(list.pop) == 1
    assert not psutil.pid_exists(worker.pid)


def test_a_typed_error_keeps_its_type():
    with Worker("the test") as worker, pytest.raises(db.ModelError, match="No such file"):
        worker.run(db.load_model, "absent.tflite")


def test_a_crash_is_a_typed_error_with_the_last_message():
    with Worker("the test") as worker:
        worker.run(os.write, 2, b"check failed\n")
        with pytest.raises(db.EngineCrashError, match=r"the test crashed \(Abort.*check failed"):
            worker.run(os.abort)


def test_a_hang_is_exit_3_and_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    result = cli("run", saved(endless_loop(), tmp_path), "--engine", "litert", "--timeout", "3", status=3)
    assert "no answer in 3 s" in result.stderr
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_the_command_ends_its_worker(tmp_path, sent, status):
    command = [
        sys.executable,
        "-m",
        "delegatebench",
        "run",
        saved(endless_loop(), tmp_path),
        "--engine",
        "litert",
    ]
    # A shell's background jobs ignore SIGINT, and a child would inherit that.
    parent = subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    (worker,) = wait_for(psutil.Process(parent.pid).children)
    wait_for(lambda: worker.cpu_times().user > 1.5)
    parent.send_signal(sent)
    assert b"Traceback" not in parent.communicate()[1]
    assert parent.returncode == status
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
