import asyncio
import contextlib
import functools
import re
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack, overload

from . import _core, _runtime
from ._arrays import ArrayConverter
from ._errors import Error
from ._non_tensors import NonTensorRunner, non_tensors_in
from ._options import StrPath
from ._pending import Pending, run_now
from ._providers import QnnPerformanceMode
from ._report import Report
from ._session_options import SessionOptions
from ._setup import ORT_NAMES, ProviderLike, make_plan
from ._signature import ModelMetadata, TensorInfo

Feed: TypeAlias = Mapping[str, Any]
Names: TypeAlias = Sequence[str] | None


class OutputOptions(TypedDict, total=False):
    """The keyword arguments that `run`, `submit`, `arun`, `map` and `warm_up` all take."""

    output_device: str | None
    """`cuda` or `cuda:N` leaves the outputs on the session's GPU, as `DeviceArray` objects."""
    performance_mode: QnnPerformanceMode | None
    """Overrides the QNN provider's performance mode for these requests."""
    stream: _core.Stream | None
    """Makes these requests the next steps of a stream from `Session.open_stream`."""


class RunOptions(OutputOptions, total=False):
    """The keyword arguments for a single request to `run`, `submit` or `arun`."""

    buffers: Feed | None
    """Arrays to write outputs into, by name. Each must have the output's type and shape."""
    start_within: float | None
    """A request that has not started after this many seconds fails as `timed_out`."""
    refuse_when_full: bool
    """If the queue is full, fails the request as `busy` instead of waiting for room."""
    priority: int
    """1 is the most urgent priority, 2 is the next, and the default of 0 comes last."""


class Session:
    """Runs an ONNX model, from any number of threads, and batches its requests.

    `model` is an ONNX file, the bytes of such a file, a Hugging Face folder, or a `.json` plan.
    `providers` lists the execution providers in order of preference. By default the session uses a
    GPU or NPU that works, or else the CPU. `SessionOptions` lists the other keyword arguments.

    A *feed* is a dict that maps input names to arrays, and holds the inputs of one request.
    A request that feeds or fetches a sequence or a map runs at once, through plain ONNX Runtime.
    """

    def __init__(
        self,
        model: StrPath | bytes,
        sess_options: None = None,
        providers: Sequence[ProviderLike] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if sess_options is not None:
            raise Error(
                "bad_setup",
                "sess_options must be None\n"
                "  give options with their provider, as in providers=[shapelane.Cpu(threads=1)], "
                "or use shapelane.InferenceSession",
            )
        file = "" if isinstance(model, bytes) else model
        plan, configs = make_plan(file, providers, provider_options, options)
        self._model = (
            _core.Model.from_memory(model) if isinstance(model, bytes) else _core.Model(plan.model)
        )
        self._model = _core.apply_pooling(self._model, plan.options)
        self._names = plan.options.outputs or [name for name, *_ in self._model.outputs()]
        hidden = [] if plan.options.outputs else plan.options.state.values()
        self._step_names = [name for name in self._names if name not in hidden]
        non_tensors = non_tensors_in([*self._model.inputs(), *self._model.outputs()])
        plan.options.outputs = [name for name in plan.options.outputs if name not in non_tensors]
        _runtime.load()
        try:
            self._wrapper = _core.SessionWrapper(self._model, plan.options)
        finally:
            _core.run_deferred_work()
        self._non_tensors: NonTensorRunner | None = None
        self._provider: str = self.report()["provider"]
        stream = next((config.stream for config in configs if config.name == self._provider), None)
        self._converter = ArrayConverter(
            {name: kind for name, kind, *_ in self._model.inputs()}, stream
        )
        self._max_read_ahead = plan.options.queue_limit or (
            1024 if self._provider == "cpu" else 8192
        )
        self._submit_thread = ThreadPoolExecutor(1, "shapelane")
        self._blocked_submits: set[object] = set()
        if non_tensors:
            source = model if isinstance(model, bytes) else plan.model.absolute()
            self._non_tensors = NonTensorRunner(self._model, source, plan.options, self.report())
            # Load now if the default request needs it, since the file may not be there later.
            # Requests for tensors alone work even if that fails.
            if self._non_tensors.takes(self._names) and "onnxruntime" in sys.modules:
                with contextlib.suppress(Error):
                    self._non_tensors.load()

    def get_inputs(self) -> list[TensorInfo]:
        """Returns the inputs that every feed must have."""
        return self._describe(each for each in self._model.inputs() if not each[3])

    def get_overridable_initializers(self) -> list[TensorInfo]:
        """Returns the inputs that have default values, which a feed may omit."""
        return self._describe(each for each in self._model.inputs() if each[3])

    def get_outputs(self) -> list[TensorInfo]:
        """Returns the outputs that a request gets if `output_names` is None, in order."""
        declared = {each[0]: each for each in self._model.outputs()}
        return self._describe(declared[name] for name in self._names)

    def get_modelmeta(self) -> ModelMetadata:
        """Returns the model's metadata, with the fields of `onnxruntime.ModelMetadata`."""
        return ModelMetadata(**self._model.metadata())

    def get_providers(self) -> list[str]:
        """Returns ONNX Runtime's names for the chosen provider and then for the CPU provider."""
        return [ORT_NAMES[name] for name in dict.fromkeys([self._provider, "cpu"])]

    def open_stream(self) -> _core.Stream:
        """Opens a stream, whose state is what the session's `state` option names.

        A request with `stream=` needs none of the state's inputs, and gets the state's outputs only
        by name. The state starts as zeros, and is freed when the stream is no longer referenced.
        """
        return self._wrapper.open_stream()

    def run(
        self,
        output_names: Names,
        input_feed: Feed,
        run_options: None = None,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """Runs one request, and returns the named outputs, or all outputs for None.

        Contiguous inputs and the outputs are not copied.
        """
        if run_options is not None:
            raise Error("bad_input", "run_options must be None\n  give options as keywords")
        if self._non_tensors and (plain := self._plain_call(output_names, input_feed, options)):
            return plain()
        if not options:
            names, settings = self._select_outputs(output_names)
            return self._wrapper.run(input_feed, settings, names, self._converter)
        names, settings = self._prepare(output_names, **options)
        answer = self._wrapper.run(
            input_feed, settings, _without_buffers(names, options), self._converter
        )
        return _with_buffers(answer, names, options)

    def submit(
        self,
        output_names: Names,
        input_feed: Feed,
        *,
        copy: bool = True,
        **options: Unpack[RunOptions],
    ) -> Pending:
        """Queues a request, which is batched with other requests where that is safe.

        The call blocks only while the queue is full. Inputs in host memory are copied unless `copy`
        is False. Do not change any other array until the request has ended. If the feed does not
        fit the model, the returned `Pending` holds the error.
        """
        if self._non_tensors and (plain := self._plain_call(output_names, input_feed, options)):
            return run_now(plain)
        return self._sender(output_names, input_feed, copy, options)(False)

    async def arun(
        self,
        output_names: Names,
        input_feed: Feed,
        *,
        copy: bool = True,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """Like `await submit(...)`, except that a full queue does not block the event loop."""
        if self._non_tensors and (plain := self._plain_call(output_names, input_feed, options)):
            return await asyncio.to_thread(plain)
        send = self._sender(output_names, input_feed, copy, options)
        refuses = options.get("refuse_when_full", False)
        pending = send(True) if refuses or not self._blocked_submits else None
        if pending is None or (pending._has_failed_with("busy") and not refuses):
            # A single thread submits all blocked requests, so that they keep their order.
            self._blocked_submits.add(send)
            sent = self._submit_thread.submit(send, False)
            try:
                pending = await asyncio.wrap_future(sent)
            except asyncio.CancelledError:
                sent.add_done_callback(_cancel_if_sent)
                raise
            finally:
                self._blocked_submits.remove(send)
        return await pending

    @overload
    def map(
        self,
        output_names: Names,
        feeds: Iterable[Feed],
        *,
        ahead: int | None = None,
        copy: bool = True,
        return_errors: Literal[False] = False,
        **options: Unpack[OutputOptions],
    ) -> Generator[list[Any], None, None]: ...

    @overload
    def map(
        self,
        output_names: Names,
        feeds: Iterable[Feed],
        *,
        ahead: int | None = None,
        copy: bool = True,
        return_errors: bool,
        **options: Unpack[OutputOptions],
    ) -> Generator[list[Any] | Error, None, None]: ...

    def map(
        self,
        output_names: Names,
        feeds: Iterable[Feed],
        *,
        ahead: int | None = None,
        copy: bool = True,
        return_errors: bool = False,
        **options: Unpack[OutputOptions],
    ) -> Generator[Any, None, None]:
        """Yields each feed's outputs, in order. This is the fastest way to run many requests.

        The generator reads ahead by at most `ahead` feeds, and by about 256 MiB of inputs and
        outputs. A bad feed raises its `Error` when its turn comes. With `return_errors`, the error
        is yielded instead. `copy` is as for `submit`. Closing the generator cancels the requests
        that have not started.

        While `feeds` blocks, outputs that are ready wait too. If a feed may depend on an earlier
        output, give `ahead=1`, or use `submit`.
        """
        if isinstance(feeds, Mapping):
            raise Error("bad_input", "map takes many feeds, not one\n  use run, or give a list")
        if ahead is not None and ahead < 1:
            raise Error("bad_input", f"ahead is {ahead}, but must be at least 1")
        if unknown := options.keys() - OutputOptions.__optional_keys__:
            raise TypeError(f"map() got an unexpected keyword argument {unknown.pop()!r}")
        names, settings = self._prepare(output_names, **options)
        if self._non_tensors and self._non_tensors.takes(names):
            answers = (self.submit(names, feed, **options) for feed in feeds)
            return ((return_errors and each.exception()) or each.result() for each in answers)
        pipeline = _core.MapPipeline(self._wrapper, settings, ahead or self._max_read_ahead, copy)
        return _generate_outputs(pipeline, iter(feeds), self._converter, return_errors)

    def warm_up(
        self,
        samples: Iterable[Feed] | None = None,
        *,
        output_names: Names = None,
        **options: Unpack[OutputOptions],
    ) -> None:
        """Compiles or captures ahead of time what requests shaped like `samples` will need.

        Without samples, this prepares for each profile's min, opt and max.
        """
        if samples is None and (output_names or options):
            raise Error("bad_input", "warm_up takes options only with samples")
        names, settings = self._prepare(output_names, **options)
        if self._non_tensors and self._non_tensors.takes(names):
            # Plain ONNX Runtime has no lanes to prepare.
            self._non_tensors.load()
            return
        take = functools.partial(_core.Request, converter=self._converter, copy=True)
        self._wrapper.warm_up(None if samples is None else list(map(take, samples)), settings)
        _core.run_deferred_work()

    def report(self) -> Report:
        """Returns the session's report so far. This also works after `close`."""
        report = Report._of(*self._wrapper.report())
        if self._non_tensors:
            self._non_tensors.describe(report)
        return report

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the queued requests, or cancels them if `cancel`, and frees the model.

        Later requests raise an `Error` with the code `closed`.
        """
        if self._non_tensors:
            self._non_tensors.close()
        self._wrapper.close(cancel)
        _core.run_deferred_work()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is not None)

    def _describe(self, declared: "Iterable[_core._Declared]") -> list[TensorInfo]:
        declarations = self._model.declarations()
        # An optional tensor is listed as a tensor that a feed may omit.
        return [
            TensorInfo(name, re.sub(r"^optional\((.*)\)$", r"\1", declarations[name][0]), shape)
            for name, _, shape, _ in declared
        ]

    def _plain_call(
        self, output_names: Names, feed: Feed, options: RunOptions
    ) -> Callable[[], list[Any]] | None:
        """Returns a function that runs the request, if the request has a sequence or a map."""
        names, _ = self._prepare(output_names, **options)
        if self._non_tensors is None or not self._non_tensors.takes(names, feed):
            return None
        if options.get("stream") is not None:
            raise Error("bad_input", "a stream's step cannot feed or fetch a sequence or a map")
        return functools.partial(self._non_tensors.run, names, feed, options)

    def _select_outputs(self, output_names: Names) -> tuple[list[str], _core.RunOptions]:
        try:
            if not isinstance(output_names, (str, dict)):
                return _default_run_options(*(output_names or self._names))
        except TypeError:
            pass
        raise Error("bad_input", "the first argument is a list of output names, or None for all")

    def _prepare(
        self,
        output_names: Names,
        *,
        output_device: str | None = None,
        performance_mode: str | None = None,
        buffers: Feed | None = None,
        start_within: float | None = None,
        refuse_when_full: bool = False,
        priority: int = 0,
        stream: _core.Stream | None = None,
    ) -> tuple[list[str], _core.RunOptions]:
        if not 0 <= priority < 2**64:
            raise Error("bad_input", f"priority is {priority}, but must be from 0 to 2**64 - 1")
        if stream is not None and not isinstance(stream, _core.Stream):
            raise Error("bad_input", f"stream is {stream!r}, but must come from open_stream()")
        names, _ = self._select_outputs(output_names)
        if stream is not None and not output_names:
            names = self._step_names
        tensors = {
            name: self._converter.to_buffer(name, each) for name, each in (buffers or {}).items()
        }
        gpu = _gpu_of(output_device)
        return names, _core.RunOptions(
            names, tensors, gpu, performance_mode, start_within, refuse_when_full, priority, stream
        )

    def _sender(
        self, output_names: Names, feed: Feed, copy: bool, options: RunOptions
    ) -> Callable[[bool], Pending]:
        """Converts the feed now, and returns a function that submits it from any thread.

        The conversion must happen on the caller's thread and CUDA stream. The function's argument
        says whether a full queue refuses the request.
        """
        names, settings = (
            self._prepare(output_names, **options)
            if options
            else self._select_outputs(output_names)
        )
        request = _core.Request(feed, self._converter, copy)
        read = functools.partial(self._read, names, options)
        return lambda refuse: Pending(self._wrapper.submit(request, settings, refuse), read)

    def _read(self, names: list[str], options: RunOptions, ended: _core.Pending) -> list[Any]:
        answer = ended.get(_without_buffers(names, options), self._converter)
        return _with_buffers(answer, names, options)


@functools.lru_cache
def _default_run_options(*names: str) -> tuple[list[str], _core.RunOptions]:
    """The result is cached, because building it takes longer than running a small model."""
    return list(names), _core.RunOptions(list(names), {}, None, None, None, False, 0, None)


def _cancel_if_sent(sent: Future[Pending]) -> None:
    if not sent.cancelled() and sent.exception() is None:
        sent.result().cancel()


def _gpu_of(device: object) -> int | None:
    if device is None or str(device) == "cpu":
        return None
    if found := re.fullmatch(r"cuda(?::(\d{1,4}))?", str(device)):
        return int(found[1] or 0)
    raise Error("bad_input", f"output_device is {device!r}, not 'cpu', 'cuda' or 'cuda:N'")


def _without_buffers(names: list[str], options: RunOptions) -> list[str]:
    buffers = options.get("buffers")
    return [name for name in names if name not in buffers] if buffers else names


def _with_buffers(answer: list[Any], names: list[str], options: RunOptions) -> list[Any]:
    """Completes the outputs with the caller's own object for each output that has a buffer."""
    buffers, others = options.get("buffers"), iter(answer)
    return [buffers[n] if n in buffers else next(others) for n in names] if buffers else answer


def _generate_outputs(
    pipeline: _core.MapPipeline,
    feeds: Iterable[Feed],
    converter: ArrayConverter,
    return_errors: bool,
) -> Generator[Any, None, None]:
    answer: list[Any] | Error | None
    try:
        while True:
            try:
                answer = pipeline.next(feeds, converter)
            except Error as error:
                if not return_errors:
                    raise
                answer = error
            if answer is None:
                break
            yield answer
        pipeline.finish()
    finally:
        pipeline.cancel_remaining()
