"""A pool of worker processes, so that libraries and kernels load once per core, not once per job.

The pool is hand-written because library pools do not provide two of its guarantees:

- A worker exits when its parent is killed, since its request pipe closes. The workers of
  `concurrent.futures.ProcessPoolExecutor` and of loky outlive a parent that receives SIGKILL.
- A killed worker, as after running out of memory, fails only its own job. Those executors fail
  every running job, and `multiprocessing.Pool` waits forever for the lost one.

With any of them, the per-job logs and the thread limits would still have to be written here.

The Snakefile imports this module, so it must not import heavy libraries eagerly.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import traceback
from queue import Empty, LifoQueue
from typing import Any

from densel.study.steps.dispatch import call_step
from densel.study.steps.provenance import start_job_timer

_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_idle_workers: LifoQueue[Any] = LifoQueue()


class JobError(Exception):
    """A job failed. Its log file contains the traceback."""


def run_job(log_path: str, **arguments: Any) -> None:
    """Run `call_step(**arguments)` in a worker, redirecting its output to `log_path`.

    Reuse an idle worker or start a new one. Raise JobError if the job fails. Thread-safe.
    """
    try:
        worker = _idle_workers.get_nowait()
    except Empty:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _SINGLE_THREAD_ENVIRONMENT,
        )
    try:
        _send_message((log_path, arguments), worker.stdin)
        error_message = pickle.load(worker.stdout)
    except EOFError, BrokenPipeError:
        worker.communicate()
        raise JobError(
            f"The worker process exited with status {worker.returncode}. Unless it was killed "
            f"deliberately, it may have run out of memory. See {log_path}."
        ) from None
    if error_message is not None:
        worker.communicate()  # Not reused, since the failure may have corrupted its state.
        raise JobError(error_message)
    _idle_workers.put(worker)


@atexit.register
def shutdown_workers() -> None:
    """Close each idle worker's request pipe and wait for it to exit."""
    while not _idle_workers.empty():
        _idle_workers.get().communicate()


def _send_message(message: Any, stream: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _run_worker_loop() -> None:
    """Execute the jobs that arrive on standard input, until it is closed."""
    # The pipes move to new file descriptors, so that a job can neither read nor write them.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Imports and compilation create millions of long-lived objects, which each collection visits.
    gc.set_threshold(200_000)
    while requests.peek():
        log_path, arguments = pickle.load(requests)
        _send_message(_execute_job(log_path, arguments), replies)
        gc.collect()
        gc.freeze()


def _execute_job(log_path: str, arguments: dict[str, Any]) -> str | None:
    """Run a job in this process. Return its error message, or None on success."""
    with open(log_path, "w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    start_job_timer()
    try:
        call_step(**arguments)
    except Exception as error:
        traceback.print_exc()
        return " ".join([str(error), *getattr(error, "__notes__", [])])
    finally:
        sys.stdout.flush()
    return None


if __name__ == "__main__":
    _run_worker_loop()
