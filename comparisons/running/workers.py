"""Runs each task in a process that can be killed, so that a crash or a hang costs only that task.

The executor that the user gives, or a pool of threads, does the scheduling. A worker's imports and compiled
models serve the tasks that follow. Workers are plain subprocesses, since the pools of multiprocessing and loky
can't be started from a daemon, which is what Dask runs tasks in.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any

import cloudpickle
import psutil

from truepost.cases.errors import InputError
from truepost.comparisons.running.failures import describe_failure

# The tasks already fill the cores.
_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# A worker under someone else's executor is not told when the run ends, so it is stopped once idle this long.
IDLE_SECONDS = 5

_lock = threading.Lock()
_workers: dict[str, list["_Worker"]] = defaultdict(list)
_ended: set[str] = set()


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a task whose process died or ran out of time."""

    cause: str
    seconds: float = 0.0


def core_count() -> int:
    """Within the limits of the container, which the standard library does not see."""
    import loky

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
        for future in as_completed(futures):
            try:
                result = future.result()
            except Exception as problem:
                result = Lost(f"The task failed: {type(problem).__name__}: {problem}")
            if isinstance(result, InputError):
                raise result
            yield futures.pop(future), result
    finally:
        with _lock:
            _ended.add(run)
        for future in futures:
            future.cancel()
        for worker in _workers.pop(run, []):
            worker.stop()
        if executor is None:
            pool.shutdown(wait=False)


def _isolated(run: str, task: bytes, seconds: float) -> Any:
    with _lock:
        if run in _ended:
            return Lost("The run was stopped")
        if not (worker := next((own for own in _workers[run] if own.claim()), None)):
            _workers[run].append(worker := _Worker())
    return worker.perform(task, seconds)


class _Worker:
    """A process that takes one task at a time. It starts out claimed."""

    def __init__(self) -> None:
        self._free = threading.Semaphore(0)
        self._alarm = threading.Timer(0, self.stop)
        path = os.pathsep.join(filter(None, [*map(os.path.abspath, sys.path), os.environ.get("PYTHONPATH")]))
        # In a session of its own it does not get Ctrl-C, which its parent handles.
        self._process: Any = psutil.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"MPLBACKEND": "agg", "PYTHONPATH": path},
            start_new_session=True,
        )

    def claim(self) -> bool:
        return self._free.acquire(blocking=False) and self._process.poll() is None

    def perform(self, task: bytes, seconds: float) -> Any:
        late = threading.Event()

        def time_out() -> None:
            late.set()
            self.stop()

        self._set_alarm(seconds, time_out)
        try:
            _send(task, self._process.stdin)
            result = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.stop()
            if late.is_set():
                return Lost(f"It was stopped at the time limit of {seconds:g} s", seconds)
            return Lost(f"The sampler's process crashed or was killed, with the exit code {self._process.returncode}")
        self._set_alarm(IDLE_SECONDS, self._retire)
        self._free.release()
        return result

    def stop(self) -> None:
        self._alarm.cancel()
        _kill_children(self._process)
        with suppress(psutil.Error):
            self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _retire(self) -> None:
        if self.claim():
            self.stop()

    def _set_alarm(self, seconds: float, action: Callable[[], Any]) -> None:
        self._alarm.cancel()
        self._alarm = threading.Timer(seconds, action)
        self._alarm.daemon = True
        self._alarm.start()


def _send(value: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _kill_children(process: Any) -> None:
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def serve() -> None:
    """The life of a worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies, tasks = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), SimpleQueue[bytes]()
    # Standard input and output are the pipes to the parent, so a task gets neither.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # A chain that PyMC forks must not hold the pipe open after this process has died.
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: os.dup2(0, replies.fileno()))
    # The first task's imports and compilation make a million lasting objects, which the collector would scan in vain.
    gc.set_threshold(1_500_000, 20, 100)
    gc.callbacks.append(lambda phase, counts: gc.set_threshold(200_000))

    def listen() -> None:
        """The pipe closes when the parent dies, even in the middle of a task."""
        try:
            while True:
                tasks.put(pickle.load(requests))
        finally:
            _kill_children(psutil.Process())
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            _send(cloudpickle.loads(tasks.get())(), replies)
        # A call of sys.exit and a panic in Rust are no Exception.
        except BaseException as problem:
            _send(problem if isinstance(problem, InputError) else Lost(describe_failure(problem)), replies)
