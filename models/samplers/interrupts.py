"""Lets Ctrl-C through samplers, which take `KeyboardInterrupt` as a request for the draws so far."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interrupted(BaseException):
    """Ctrl-C on its way out of `interruptible`, under a name that no sampler catches."""


@contextmanager
def interruptible() -> Iterator[None]:
    """If Ctrl-C is pressed in the block, `KeyboardInterrupt` leaves it, whatever the block caught."""
    previous, process, pressed = signal.getsignal(signal.SIGINT), os.getpid(), False
    # Python handles signals in the main thread alone, and a worker process ignores this one.
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        try:
            previous(number, frame)
        except (KeyboardInterrupt, Interrupted):
            pressed = True
            # A forked chain inherits this handler, and has its own way to stop.
            raise (Interrupted if os.getpid() == process else KeyboardInterrupt) from None

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if pressed:
            raise KeyboardInterrupt from None
