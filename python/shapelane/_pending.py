"""A submitted request, and the thread that calls back when one ends."""

import asyncio
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Generator
from typing import Any

from . import _core
from ._errors import Error
from ._runtime import logger


class Pending:
    """A submitted request. It ends exactly once, with an answer or an `Error`.

    Await it, or use it as a `concurrent.futures.Future`. Dropping it neither waits nor cancels,
    as long as its session lives.
    """

    __slots__ = ("_answer", "_core", "_read")

    def __init__(self, core: _core.Pending, read: Callable[[_core.Pending], list[Any]]) -> None:
        self._core = core
        self._read = read
        self._answer: list[Any] | None = None

    def result(self, timeout: float | None = None) -> list[Any]:
        """Waits for the outputs. After `timeout` seconds, raises `TimeoutError` and goes on."""
        if self._answer is None:
            if not self._core.wait(timeout):
                raise TimeoutError(f"the request has not ended after {timeout} seconds")
            self._answer = self._read(self._core)
        return self._answer

    def done(self) -> bool:
        return self._core.wait(0)

    def cancel(self) -> bool:
        """Ends the request as `cancelled`, and returns True, unless it has started or ended."""
        return self._core.cancel()

    def add_done_callback(self, callback: Callable[["Pending"], object]) -> None:
        """Has `callback` called once the request has ended. What it raises is logged.

        All callbacks share one thread, which does not hold up the session or the exit.
        """
        _caller.add(self, callback)

    def __await__(self) -> Generator[Any, None, list[Any]]:
        if not self.done():
            loop = asyncio.get_running_loop()
            ended: asyncio.Future[None] = loop.create_future()

            def end() -> None:
                if not ended.cancelled():
                    ended.set_result(None)

            def wake(_: Pending) -> None:
                # The loop may have closed.
                with contextlib.suppress(RuntimeError):
                    loop.call_soon_threadsafe(end)

            self.add_done_callback(wake)
            try:
                yield from ended
            except asyncio.CancelledError:
                self.cancel()
                raise
        return self.result()

    def _found_no_room(self) -> bool:
        try:
            if self.done():
                self.result()
        except Error as error:
            return error.code == "busy"
        return False


class Caller:
    """Runs callbacks on a thread of Python's, so that the session's never wait for the GIL."""

    def __init__(self) -> None:
        self._tokens = itertools.count()
        self._waiting: dict[int, tuple[Pending, Callable[[Pending], object]]] = {}
        self._unstarted = [threading.Thread(target=self._serve, name="shapelane", daemon=True)]

    def add(self, pending: Pending, callback: Callable[[Pending], object]) -> None:
        with contextlib.suppress(IndexError):
            self._unstarted.pop().start()
        token = next(self._tokens)
        self._waiting[token] = pending, callback
        pending._core.post_when_done(token)

    def _serve(self) -> None:
        while True:
            for token in _core.take_posted():
                self._call(*self._waiting.pop(token))

    @staticmethod
    def _call(pending: Pending, callback: Callable[[Pending], object]) -> None:
        try:
            callback(pending)
        except BaseException:
            logger.exception("a request's callback raised")


def _start_afresh() -> None:
    global _caller
    _caller = Caller()


_caller = Caller()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
