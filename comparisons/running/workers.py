"""Runs each task in a process that can be killed, so that a crash or a hang costs only that task.

The executor that the user gives, or a pool of threads, does the scheduling. Each of its threads
keeps one worker process, whose imports and compiled models serve the tasks that follow.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle
import loky
import psutil

from truepost.cases.errors import InputError
from truepost.comparisons.running.failures import describe_failure

# The tasks already fill the cores.
_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1") | {
    "MPLBACKEND": "agg",
    # loky would take a worker's compiled models for a leak, and restart it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",
}
# A worker under someone else's executor is not told when the run ends, so it leaves by itself.
IDLE_SECONDS = 5

_workers: dict[tuple[str, int], Any] = {}
_ended: set[str] = set()


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a task whose process died or ran out of time."""

    cause: str
    seconds: float = 0.0


def core_count() -> int:
    return int(loky.cpu_count())


def run_isolated[Result](
    tasks: Sequence[tuple[Callable[[], Result], float]], workers: int, executor: Executor | None = None
) -> Generator[tuple[int, Result | Lost], None, None]:
    """Run (task, seconds allowed) pairs, and yield each one's index and result as it ends."""
    run, pool = uuid.uuid4().hex, executor or ThreadPoolExecutor(workers)
    futures = {}
    try:
        for at, (task, seconds) in enumerate(tasks):
            # As bytes, tasks that hold a user's functions pass through any executor.
            futures[pool.submit(_isolated, run, cloudpickle.dumps(task), seconds)] = at
        while futures:
            # Ctrl-C may reach another thread, and is then acted on only when this one wakes.
            for future in wait(futures, 0.2, FIRST_COMPLETED).done:
                try:
                    result = future.result()
                except InputError:
                    raise
                except Exception as problem:
                    result = Lost(f"The task failed: {type(problem).__name__}: {problem}")
                yield futures.pop(future), result
    finally:
        _ended.add(run)
        for future in futures:
            future.cancel()
        for key in [key for key in list(_workers) if key[0] == run]:
            _stop(key)
        if executor is None:
            pool.shutdown(wait=False)


def _isolated(run: str, task: bytes, seconds: float) -> Any:
    key = run, threading.get_ident()
    if key not in _workers:
        # Dask's workers are daemons, which may not have children; ours watch their parent and leave with it.
        multiprocessing.current_process().daemon = False
        _workers[key] = loky.ProcessPoolExecutor(
            1, timeout=IDLE_SECONDS, initializer=_settle_in, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
    # The run was stopped while this worker was being set up.
    if run in _ended:
        _stop(key)
        return Lost("The run was stopped")
    try:
        with _deaf_to_ctrl_c():
            future = _workers[key].submit(_perform, task)
        return future.result(timeout=seconds)
    except TimeoutError:
        _stop(key)
        return Lost(f"It was stopped at the time limit of {seconds:g} s", seconds)
    except loky.BrokenProcessPool as problem:
        _stop(key)
        codes = str(problem).partition("exit codes of the workers are ")[2].partition("\n")[0]
        return Lost(f"The sampler's process crashed or was killed {codes}")


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A worker inherits this thread's signal mask, so Ctrl-C can't break it while it starts."""
    if sys.platform == "win32":
        yield
        return
    # Starting this helper process, as the first worker would, clears the mask.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stop(key: tuple[str, int]) -> None:
    if worker := _workers.pop(key, None):
        worker.shutdown(kill_workers=True)


def _perform(task: bytes) -> Any:
    try:
        return cloudpickle.loads(task)()
    except (InputError, KeyboardInterrupt):
        raise
    # Raised again in the parent, a SystemExit would end the whole run, and a panic in Rust does not pickle.
    except BaseException as problem:
        return Lost(describe_failure(problem))


def _settle_in(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # PyMC starts its chains in the platform's usual way, as it does for users, and not in loky's.
    multiprocessing.set_start_method(None, force=True)
    # Standard output belongs to the verdict.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # The first task's imports and compilation make a million lasting objects, which the collector would scan in vain.
    gc.set_threshold(1_500_000, 20, 100)
    gc.callbacks.append(lambda phase, counts: gc.set_threshold(200_000))
    threading.Thread(target=_leave_with, args=(psutil.Process(parent),), daemon=True).start()


def _leave_with(parent: Any) -> None:
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    finally:
        for child in psutil.Process().children(recursive=True):
            child.kill()
        os._exit(1)
