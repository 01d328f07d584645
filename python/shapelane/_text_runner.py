"""Streams texts through a tokenizer and a session, for `Embedder` and `Reranker`."""

import collections
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._session import Feed, Session
from ._tokenizer import TextOrPair, Tokenizer, Tokens, import_text_extra

# A chunk of texts is tokenized in one call. It ends at either limit.
CHUNK_TEXTS = 1024
CHUNK_BYTES = 2**18
# Texts of equal length share a request of up to this many tokens. That saves most of Python's cost
# for each text, and still leaves the forming and padding of batches to the session.
REQUEST_TOKENS = 256
# A ragged row is far longer than a padded batch, so larger requests still fill it well.
RAGGED_REQUEST_TOKENS = 1024
# How many chunks are being tokenized while the caller's thread submits an earlier one.
CHUNKS_AHEAD = 2
PROGRESS_DELAY_SECONDS = 2

INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


class Placement(NamedTuple):
    """Where the rows of one request's output belong in their chunk."""

    rows: NDArray[np.intp]
    chunk_size: int


class TextRunner:
    """Runs a session's `output` on texts or pairs, and keeps only a bounded number in memory.

    The next chunks are tokenized while the session's threads run the earlier ones. Texts
    of equal length share a request of up to `request_tokens`, which may be 0.
    """

    def __init__(
        self, session: Session, tokenizer: Tokenizer, output: str, request_tokens: int
    ) -> None:
        self._session = session
        self._tokenizer = tokenizer
        self._output = output
        self._request_tokens = request_tokens
        # On the CPU, more threads for the tokenizer would only take cores from the model.
        self._tokenize = map if session.report()["provider"] == "cpu" else _tokenize_ahead
        self._types = {
            each.name: np.int32 if each.type == "tensor(int32)" else np.int64
            for each in session.get_inputs()
        }
        if others := [name for name in self._types if name not in INPUT_NAMES]:
            raise Error(
                "bad_model",
                f"the model needs the input {others[0]!r}, which a tokenizer does not give\n"
                f"  a text model takes only {', '.join(INPUT_NAMES)}; use Session for others",
            )

    def run(
        self,
        items: Iterable[TextOrPair],
        measure: Callable[[Any, int], int],
        prompt: str | None,
        show_progress: bool,
    ) -> Generator[NDArray[np.float32], None, None]:
        """Yields the outputs of consecutive chunks of `items`, each as one array.

        `measure(item, index)` returns an item's size in bytes, or raises if it is invalid.
        """
        placements: collections.deque[Placement] = collections.deque()

        def feeds() -> Iterator[Feed]:
            encode = functools.partial(self._tokenizer.encode, prompt=prompt)
            for tokens in self._tokenize(encode, _chunks(items, measure)):
                for rows, feed in self._requests(tokens):
                    placements.append(Placement(rows, len(tokens.lengths)))
                    yield feed

        progress = import_text_extra("tqdm").tqdm(
            total=len(items) if isinstance(items, Sized) else None,
            unit=" texts",
            delay=PROGRESS_DELAY_SECONDS,
            mininterval=1,
            disable=not show_progress,
        )
        answers = self._session.map([self._output], feeds(), copy=False)
        with progress, contextlib.closing(answers):
            missing = 0
            for (answer,) in answers:
                rows, chunk_size = placements.popleft()
                if missing == 0:
                    missing = chunk_size
                    outputs = np.empty((chunk_size, *answer.shape[1:]), np.float32)
                outputs[rows] = answer
                missing -= len(rows)
                progress.update(len(rows))
                if missing == 0:
                    yield outputs

    def _requests(self, tokens: Tokens) -> Iterator[tuple[NDArray[np.intp], Feed]]:
        """Yields unpadded feeds, each with the indices of its texts."""
        starts = np.cumsum(tokens.lengths) - tokens.lengths
        order = np.argsort(tokens.lengths, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(tokens.lengths[order])) + 1):
            length = int(tokens.lengths[rows[0]])
            inputs = self._inputs(tokens, starts[rows, None], length)
            step = max(self._request_tokens // max(length, 1), 1)
            for first in range(0, len(rows), step):
                part = slice(first, first + step)
                yield rows[part], {name: array[part] for name, array in inputs.items()}

    def _inputs(self, tokens: Tokens, starts: NDArray[Any], length: int) -> dict[str, NDArray[Any]]:
        places = starts + np.arange(length)
        inputs = {}
        for name, element_type in self._types.items():
            match name:
                case "input_ids":
                    values: NDArray[Any] = tokens.ids[places]
                case "token_type_ids":
                    values = tokens.type_ids[places]
                case "position_ids":
                    values = places - starts
                case _:
                    values = np.ones_like(places)
            inputs[name] = values.astype(element_type, copy=False)
        return inputs


def _tokenize_ahead(
    encode: Callable[[list[TextOrPair]], Tokens], chunks: Iterator[list[TextOrPair]]
) -> Iterator[Tokens]:
    """Like `map`, but other threads encode every chunk after the first, ahead of its turn."""

    def fill(future: Future[Tokens], chunk: list[TextOrPair]) -> None:
        try:
            future.set_result(encode(chunk))
        except BaseException as error:  # A panic in the tokenizer is not an `Exception`.
            future.set_exception(error)

    def start_each() -> Iterator[Future[Tokens]]:
        future: Future[Tokens] = Future()
        try:
            for chunk in chunks:
                threading.Thread(target=fill, args=(future, chunk)).start()
                yield future
                future = Future()
        except Exception as error:
            # The error waits for its turn, so the items before it still get their outputs.
            future.set_exception(error)
            yield future

    yield from map(encode, itertools.islice(chunks, 1))
    ahead: collections.deque[Future[Tokens]] = collections.deque()
    for future in start_each():
        ahead.append(future)
        if len(ahead) > CHUNKS_AHEAD:
            yield ahead.popleft().result()
    yield from (future.result() for future in ahead)


def _chunks(
    items: Iterable[TextOrPair], measure: Callable[[Any, int], int]
) -> Iterator[list[TextOrPair]]:
    chunk: list[TextOrPair] = []
    size = 0
    try:
        for index, item in enumerate(items):
            size += measure(item, index)
            chunk.append(item)
            if len(chunk) == CHUNK_TEXTS or size >= CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
    except Exception:
        # The items before an error still get their outputs.
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk
