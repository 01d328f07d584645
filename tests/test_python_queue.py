"""The Python package's submit, asyncio and map, and how it shares a process."""

import asyncio
import concurrent.futures
import itertools
import os
import queue
import signal
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from building import INT64, graph, model, node
from onnx import TensorProto

import shapelane as sl

BOOL = (TensorProto.BOOL, [])
# Some tenths of a second, and a few microseconds.
LONG, SHORT = {"turns": np.array(100_000)}, {"turns": np.array(1)}


def ragged(number):
    length = 1 + number % 7
    x = np.full((1, length, 2), number, np.float32)
    return {"x": x, "mask": np.ones((1, length), np.int64)}


def answer_to(number):
    return ragged(number)["x"].sum(axis=1) @ np.arange(16, dtype="f").reshape(2, 8)


@pytest.fixture
def merging(tiny):
    return sl.Session(tiny("masked_sum"), providers=["cpu"], batch="N", pad="L")


@pytest.fixture
def counter(tmp_path):
    """A model that takes as long as its input says."""
    steps = [node("Identity", ["on"], ["again"]), node("Add", ["so_far", "one"], ["more"])]
    scalars = {"turn": (INT64, []), "on": BOOL, "so_far": []}
    body = graph(steps, scalars, {"again": BOOL, "more": []}, {"one": np.float32(1)})
    loop = node("Loop", ["turns", "", "zero"], ["count"], body=body)
    proto = model([loop], {"turns": (INT64, [])}, {"count": []}, {"zero": np.float32(0)})
    (tmp_path / "counter.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "counter.onnx"


def code_of(pending):
    with pytest.raises(sl.Error) as caught:
        pending.result()
    return caught.value.code


def test_map_merges_requests_and_keeps_their_order(merging):
    answers = list(merging.map(None, map(ragged, range(3000))))
    np.testing.assert_allclose([y for (y,) in answers], list(map(answer_to, range(3000))), 1e-6)
    assert merging.report()["executions"] < 1500
    assert list(merging.map(None, [])) == []


@pytest.mark.parametrize(("ahead", "most"), [(1, 1), (40, 40), (None, 1024)])
def test_map_reads_only_so_far_ahead(merging, ahead, most):
    numbers = itertools.count()
    answers = merging.map(None, map(ragged, numbers), ahead=ahead)
    assert len(list(itertools.islice(answers, 2000))) == 2000
    assert 2000 <= next(numbers) < 2000 + most


def test_map_counts_the_bytes_of_its_answers(tiny):
    session = sl.Session(tiny("expand"), providers=["cpu"])
    numbers = itertools.count()
    feed = {"x": np.float32([1]), "size": np.int64([4, 2**20])}
    answers = session.map(None, (feed for _ in numbers))
    assert all(y.nbytes == 16 * 2**20 for (y,) in itertools.islice(answers, 20))
    assert next(numbers) <= 20 + 512 // 16


def test_a_source_may_reuse_its_array(tiny):
    session = sl.Session(tiny("negate"), providers=["cpu"])
    x = np.zeros((1, 1), np.float32)
    feeds = ({"x": np.add(x, 1, out=x)} for _ in range(100))
    assert [y.item() for (y,) in session.map(None, feeds)] == list(range(-1, -101, -1))


def test_a_bad_feed_fails_in_its_turn_and_costs_only_itself(merging):
    feeds = [ragged(0), {"x": None}, ragged(2), {}, "text", ragged(5)]
    answers = list(merging.map(None, feeds, return_errors=True))
    assert [answers[i].code for i in (1, 3, 4)] == ["bad_input"] * 3
    np.testing.assert_allclose([answers[i][0] for i in (0, 2, 5)], list(map(answer_to, (0, 2, 5))))
    strict = merging.map(None, feeds)
    next(strict)
    with pytest.raises(sl.Error, match="it is None"):
        next(strict)


def test_an_error_in_the_source_follows_the_answers_before_it(merging):
    def feeds():
        yield from map(ragged, range(3))
        raise sl.Error("failed", "the source's own")

    answers = merging.map(None, feeds(), return_errors=True)
    assert all(isinstance(next(answers), list) for _ in range(3))
    with pytest.raises(sl.Error, match="the source's own"):
        next(answers)


def test_leaving_a_map_cancels_the_rest(counter):
    with sl.Session(counter, providers=["cpu"]) as session:
        for _ in session.map(None, [SHORT, *[LONG] * 15]):
            break
    assert session.report()["executions"] < 8


def test_an_urgent_request_takes_a_refusable_ones_place(counter):
    session = sl.Session(counter, providers=["cpu"], queue_limit=1)
    session.submit(None, {"turns": LONG["turns"] * 5})
    # This waits for room, so the long request has left the queue when it returns.
    assert session.submit(None, SHORT).cancel()
    assert code_of(session.submit(None, SHORT, start_within=0.01)) == "timed_out"
    low = session.submit(None, SHORT, refuse_when_full=True)
    urgent = session.submit(None, SHORT, refuse_when_full=True, priority=1)
    assert (code_of(low), urgent.result()) == ("busy", [1])
    with pytest.raises(sl.Error, match="priority is -1"):
        session.run(None, SHORT, priority=-1)


def test_a_request_can_be_waited_for_cancelled_refused_or_late(counter):
    session = sl.Session(counter, providers=["cpu"], queue_limit=2)
    first = session.submit(None, {"turns": LONG["turns"] * 5})
    late = session.submit(None, SHORT, start_within=0.01)
    assert code_of(late) == "timed_out"
    second, third = session.submit(None, SHORT), session.submit(None, SHORT)
    assert code_of(session.submit(None, SHORT, refuse_when_full=True)) == "busy"
    with pytest.raises(TimeoutError):
        third.result(0.001)
    assert second.cancel()
    assert (second.done(), code_of(second)) == (True, "cancelled")
    session.close()
    assert (first.result(), third.result(), third.cancel()) == ([500_000], [1], False)
    with pytest.raises(sl.Error, match="closed"):
        session.run(None, SHORT)


def test_a_request_keeps_its_session_and_its_borrowed_arrays_alive(counter):
    session = sl.Session(counter, providers=["cpu"])
    session.submit(None, LONG)
    turns = np.array(7)
    watched = weakref.ref(turns)
    pending = session.submit(None, {"turns": turns}, copy=False)
    del session, turns
    assert watched() is not None
    assert pending.result() == [7]
    assert watched() is None


def test_callbacks_may_raise_and_submit(merging, caplog):
    answers = queue.Queue()
    pending = merging.submit(None, ragged(1))
    pending.add_done_callback(lambda _: 1 / 0)
    pending.add_done_callback(lambda _: answers.put(merging.submit(None, ragged(2)).result()))
    np.testing.assert_allclose(answers.get(timeout=60)[0], answer_to(2))
    assert "ZeroDivisionError" in caplog.text


def test_tasks_get_their_own_answers_through_a_small_queue(tiny):
    session = sl.Session(tiny("masked_sum"), providers=["cpu"], batch="N", pad="L", queue_limit=4)

    async def main():
        with pytest.raises(sl.Error, match="is missing"):
            await session.submit(None, {})
        return await asyncio.gather(*(session.arun(None, ragged(i)) for i in range(500)))

    answers = [y for (y,) in asyncio.run(main())]
    np.testing.assert_allclose(answers, list(map(answer_to, range(500))), 1e-6)


def test_the_loop_runs_while_the_queue_is_full_and_a_task_cancels_its_request(counter):
    async def main():
        tasks = [asyncio.create_task(session.arun(None, LONG)) for _ in range(20)]
        await asyncio.sleep(0.01)
        assert sum(task.cancel() for task in tasks) > 10

    with sl.Session(counter, providers=["cpu"], queue_limit=4) as session:
        asyncio.run(main())
    assert session.report()["executions"] < 4


def test_other_threads_run_during_a_request(counter):
    session = sl.Session(counter, providers=["cpu"])
    thread = threading.Thread(target=session.run, args=(None, {"turns": LONG["turns"] * 3}))
    thread.start()
    seen_running = False
    while thread.is_alive():
        report = session.report()
        time.sleep(0.001)
        seen_running |= report["requests"] == 1 and session.report()["executions"] == 0
    assert seen_running


def start(counter, program):
    """A program whose queue would take many minutes."""
    opening = f"""
        import asyncio, itertools, os, threading, time
        import numpy as np, shapelane as sl
        FILE = {str(counter)!r}
        session = sl.Session(FILE, providers=["cpu"], queue_limit=20_000)
        LONG, SHORT = {{"turns": np.array(100_000)}}, {{"turns": np.array(1)}}
        def fill():
            return [session.submit(None, LONG, copy=False) for _ in range(20_000)]
    """
    source = textwrap.dedent(opening) + textwrap.dedent(program)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", source], text=True, **pipes)


def finish(process):
    try:
        return process.communicate(timeout=120)
    finally:
        process.kill()


@pytest.mark.parametrize(
    "wait",
    [
        "queued[-1].result()",
        "list(session.map(None, [SHORT]))",
        "session.close()",
        "asyncio.run(session.arun(None, SHORT))",
        "fill()",
    ],
)
def test_ctrl_c_interrupts_a_wait(counter, wait):
    process = start(counter, f"queued = fill(); print(flush=True); {wait}")
    process.stdout.readline()
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert finish(process)[1].endswith("KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT


def test_the_interpreter_exits_with_requests_in_flight(counter):
    program = """
        def forever(step):
            threading.Thread(target=lambda: all(iter(step, None)), daemon=True).start()
        def feeds():
            while True:
                time.sleep(0.001)
                yield SHORT
        quick = sl.Session(FILE, providers=["cpu"])
        forever(lambda: quick.run(None, {"turns": 1}))
        forever(lambda: list(quick.map(None, feeds())))
        forever(lambda: quick.submit(None, SHORT).add_done_callback(id) or time.sleep(0.001) or 1)
        queued = fill()
        queued[-1].add_done_callback(print)
        forever(queued[-1].result)
        time.sleep(0.1)
    """
    process = start(counter, program)
    assert finish(process) == ("", "")
    assert process.returncode == 0


def test_a_forked_child_can_run_but_is_told_to_make_its_own_queue(counter):
    program = """
        import warnings
        warnings.simplefilter("ignore")
        asyncio.run(session.arun(None, LONG))
        if os.fork() == 0:
            print(session.run(None, SHORT)[0])
            try:
                session.submit(None, SHORT)
            except sl.Error as error:
                print("after the fork" in str(error))
            session = sl.Session(FILE, providers=["cpu"])
            print(asyncio.run(session.arun(None, LONG))[0])
        else:
            print(os.wait()[1])
    """
    assert finish(start(counter, program)) == ("1.0\nTrue\n100000.0\n0\n", "")


def test_a_forked_child_can_drop_outputs_while_its_parent_runs(counter):
    # About one fork in ten happens while a run holds the lock of ONNX Runtime's arena.
    program = """
        import signal, warnings
        warnings.simplefilter("ignore")
        outputs = session.run(None, SHORT)
        queued = fill()
        for _ in range(100):
            if os.fork() == 0:
                signal.alarm(20)
                del outputs
                os._exit(0)
            if status := os.wait()[1]:
                break
        print(status)
    """
    assert finish(start(counter, program)) == ("0\n", "")


def test_a_forked_child_is_refused_its_parents_unfinished_requests(counter):
    program = """
        import concurrent.futures, signal, warnings
        warnings.simplefilter("ignore")
        ended = session.submit(None, SHORT)
        ended.exception()
        answers = session.map(None, [SHORT] * 100, ahead=2, return_errors=True)
        next(answers)
        last = fill()[-1]
        if os.fork() == 0:
            signal.alarm(60)
            called = concurrent.futures.Future()
            last.add_done_callback(called.set_result)
            print(ended.result()[0], last.cancel(), called.result().exception().code)
            try:
                list(answers)
            except sl.Error as error:
                print(error.code)
        else:
            print(os.wait()[1])
    """
    assert finish(start(counter, program)) == ("1.0 False closed\nclosed\n0\n", "")


def test_threads_may_make_the_first_sessions_at_once(tiny):
    program = """
        import concurrent.futures, sys, shapelane
        def provider(_):
            return shapelane.Session(sys.argv[1], providers=["cpu"]).report()["provider"]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            print(*pool.map(provider, range(4)))
    """
    command = [sys.executable, "-c", textwrap.dedent(program), tiny("negate")]
    assert subprocess.check_output(command, text=True) == "cpu cpu cpu cpu\n"


@pytest.mark.parametrize("threads", [None, 0])
def test_threads_stay_on_the_cores_that_the_process_may_use(tiny, threads):
    allowed = os.sched_getaffinity(0)
    before = set(Path("/proc/self/task").iterdir())
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with sl.Session(tiny("negate"), providers=[sl.Cpu(threads=threads)]) as session:
            session.submit(None, {"x": [[1]]}).result()
            started = set(Path("/proc/self/task").iterdir()) - before
            used = set().union(*(os.sched_getaffinity(int(task.name)) for task in started))
    finally:
        os.sched_setaffinity(0, allowed)
    assert used == {min(allowed)}


def test_pending_is_a_future(counter):
    session = sl.Session(counter, providers=["cpu"])
    slow, cancelled, quick = (session.submit(None, feed) for feed in [LONG, LONG, SHORT])
    bad = session.submit(None, {})
    assert cancelled.cancel()
    everything = {slow, cancelled, quick, bad}
    assert concurrent.futures.wait([bad, cancelled], timeout=0).done == {bad, cancelled}
    assert set(concurrent.futures.as_completed(everything, timeout=60)) == everything
    assert [each.cancelled() for each in [slow, cancelled, bad]] == [False, True, False]
    assert slow.exception() is None
    assert bad.exception().code == "bad_input"

    async def wrapped():
        return await asyncio.wrap_future(session.submit(None, SHORT))

    assert asyncio.run(wrapped()) == [1]


def test_map_without_reading_ahead_lets_a_feed_depend_on_the_last_answer(counter):
    answers = [0]

    def feeds():
        while answers[-1] < 3:
            yield {"turns": answers[-1] + 1}

    for (count,) in sl.Session(counter, providers=["cpu"]).map(None, feeds(), ahead=1):
        answers.append(int(count))
    assert answers == [0, 1, 2, 3]


@pytest.mark.parametrize("order", [("onnxruntime", "shapelane"), ("shapelane", "onnxruntime")])
def test_onnxruntime_shares_the_process_in_either_order(tiny, order):
    program = """
        import importlib, sys, numpy as np
        for name in sys.argv[2:]:
            module = importlib.import_module(name)
            kind = getattr(module, "InferenceSession", None) or module.Session
            session = kind(sys.argv[1], providers=["CPUExecutionProvider"])
            print(session.run(None, {"x": np.float32([[2]])})[0])
        print("libonnxruntime.so" in open("/proc/self/maps").read())
    """
    command = [sys.executable, "-c", textwrap.dedent(program), tiny("negate"), *order]
    assert subprocess.check_output(command, text=True) == "[[-2.]]\n[[-2.]]\nFalse\n"
