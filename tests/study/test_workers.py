"""The worker pool that runs the workflow's jobs."""

import json
import subprocess
import sys

import pytest

from densel.study.steps import workers
from densel.study.steps.workers import JobError, run_job


@pytest.fixture
def run_write_job(tmp_path):
    """Yield a function that runs a job which writes output.json."""
    job = {"step": "steps.records:write_json", "wildcards": {"path": tmp_path / "output.json"}}
    yield lambda **arguments: run_job(str(tmp_path / "job.log"), **job, **arguments)
    workers.shutdown_workers()


def test_worker_is_reused_until_job_fails_and_logs_traceback(run_write_job, tmp_path):
    run_write_job(content={"job": 1})
    (worker,) = workers._idle_workers.queue
    run_write_job(content={"job": 2})
    assert workers._idle_workers.queue == [worker]
    with pytest.raises(JobError, match="has no parameter 'indnet'"):
        run_write_job(content={}, indnet=2)
    assert "Traceback" in (tmp_path / "job.log").read_text()
    assert json.loads((tmp_path / "output.json").read_text()) == {"job": 2}
    assert worker.returncode == 0


def test_killed_worker_fails_only_one_job(run_write_job, tmp_path):
    run_write_job(content={})
    (worker,) = workers._idle_workers.queue
    worker.kill()
    worker.wait()
    with pytest.raises(JobError, match="exited with status"):
        run_write_job(content={})
    run_write_job(content={"job": 3})
    assert json.loads((tmp_path / "output.json").read_text()) == {"job": 3}


def test_workers_module_does_not_import_numpy():
    code = "import sys, densel.study.steps.workers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
