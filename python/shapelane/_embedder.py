"""`Embedder` and `Reranker`, which take text and need the `text` extra."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import Error
from ._options import StrPath
from ._session import Session
from ._session_options import SessionOptions
from ._setup import ProviderLike, make_plan
from ._text_files import read_settings
from ._text_model import TextModel, find_text_model
from ._text_runner import RAGGED_REQUEST_TOKENS, REQUEST_TOKENS, TextRunner
from ._tokenizer import Tokenizer

Floats = NDArray[np.float32]


class TextSession:
    """What `Embedder` and `Reranker` share: a tokenizer and a session. Threads may share one."""

    session: Session
    """The session that runs the model. Its `report()` says what ran, and where."""

    def _open(
        self,
        found: TextModel,
        max_length: int | None,
        providers: Sequence[ProviderLike] | None,
        options: SessionOptions,
    ) -> None:
        self._tokenizer = Tokenizer(found.tokenizer, max_length, found.settings)
        self.session = Session(found.model, providers=providers, **options)
        planned = make_plan(found.model, None, None, options)[0].options
        report = self.session.report()
        # A request of several texts bypasses the sampled checks, and may exceed a profile. Single
        # texts also fill the short rows of `pack` more tightly than groups do.
        if (
            report["merging"] not in ("proven", "trusted")
            or planned.profiles
            or (report["packed"] and planned.pack)
        ):
            request_tokens = 0
        else:
            request_tokens = RAGGED_REQUEST_TOKENS if report["packed"] else REQUEST_TOKENS
        output = self.session.get_outputs()[0].name
        self._runner = TextRunner(self.session, self._tokenizer, output, request_tokens)

    def close(self) -> None:
        """Frees the model."""
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.session.close(cancel=kind is not None)


class Embedder(TextSession):
    """Turns texts into vectors, as `sentence_transformers.SentenceTransformer` does.

    `model` is a folder, a Hugging Face Hub id, an ONNX file in such a folder, or a plan for one.
    `file` picks among its ONNX files, and `revision` among a repository's branches and commits.
    A text is cut at `max_length` tokens. That limit, `pool` and `normalize` default to the model's
    own settings. The other arguments are those of `Session`.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        file: str | None = None,
        revision: str | None = None,
        max_length: int | None = None,
        providers: Sequence[ProviderLike] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        found = find_text_model(model, file, revision, "feature-extraction")
        plan, _ = make_plan(found.model, None, None, options)
        plan.options.pool = plan.options.pool or "auto"
        _core.resolve_pooling(_core.Model(plan.model), plan.options, found.settings)
        options["pool"] = plan.options.pool
        if options.get("normalize") is None:
            options["normalize"] = plan.options.normalize
        options["outputs"] = options.get("outputs") or "embedding"
        self._open(found, max_length, providers, options)
        saved = read_settings(found.settings / "config_sentence_transformers.json")
        self._columns = slice(saved.get("truncate_dim"))

    def encode(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        show_progress_bar: bool = True,
    ) -> Floats:
        """Returns a float32 array with a row for each text, or one vector for a single `str`.

        `prompt` goes before each text. `prompt_name` picks one of the model's own prompts instead.
        A job that lasts more than two seconds shows its progress on stderr.
        """
        if isinstance(texts, str):
            vector: Floats = self.encode([texts], prompt=prompt, prompt_name=prompt_name)[0]
            return vector
        chunks = list(self._chunks(texts, prompt, prompt_name, show_progress_bar))
        # With no texts, only a run tells the width for certain.
        return np.concatenate(chunks) if chunks else self.encode(["a"])[:0]

    def stream(
        self,
        texts: Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        show_progress_bar: bool = True,
    ) -> Generator[Floats, None, None]:
        """Yields each text's vector, in order, for more texts than fit in memory.

        The generator reads ahead by a bounded number of texts. The arguments are as for `encode`.
        """
        chunks = self._chunks(texts, prompt, prompt_name, show_progress_bar)
        return (vector for chunk in chunks for vector in chunk)

    def _chunks(
        self, texts: Iterable[str], prompt: str | None, prompt_name: str | None, progress: bool
    ) -> Iterable[Floats]:
        if isinstance(texts, str):
            raise Error(
                "bad_input", "stream takes many texts, not one\n  use encode, or give a list"
            )
        if prompt_name is not None:
            prompts = self._tokenizer.prompts
            if prompt is not None:
                raise Error("bad_input", "give prompt or prompt_name, but not both")
            if prompt_name not in prompts:
                raise Error(
                    "bad_input",
                    f"the model has no prompt named {prompt_name!r}, only {sorted(prompts)}\n"
                    "  give the text of the prompt as prompt=...",
                )
            prompt = prompts[prompt_name] or ""
        chunks = self._runner.run(texts, _measure_text, prompt, progress)
        return (chunk[:, self._columns] for chunk in chunks)


class Reranker(TextSession):
    """Scores how well documents answer queries, as `sentence_transformers.CrossEncoder` does.

    The arguments are those of `Embedder`. The two texts of a pair share `max_length`.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        file: str | None = None,
        revision: str | None = None,
        max_length: int | None = None,
        providers: Sequence[ProviderLike] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        found = find_text_model(model, file, revision, "text-classification")
        self._activation = _saved_activation(found)
        self._open(found, max_length, providers, options)
        scores = self.session.get_outputs()[0]
        if len(scores.shape) > 2:
            raise Error(
                "bad_model",
                f"the model's output {scores.name!r} has a vector for each token, and not a score\n"
                "  use Embedder, or export a reranker with --task text-classification",
            )

    def predict(self, pairs: Iterable[Sequence[str]], *, show_progress_bar: bool = True) -> Floats:
        """Returns a float32 score for each `(query, document)` pair, or for a single pair.

        A model with several labels gives a row for each pair. The scores pass through the
        activation that the model was saved with, which by default is a sigmoid for one label.
        """
        match pairs:
            case [str() as query, str() as document]:
                score: Floats = self.predict([(query, document)])[0]
                return score
        chunks = list(self._runner.run(pairs, _measure_pair, None, show_progress_bar))
        if not chunks:
            return self.predict([("a", "b")])[:0]
        scores = np.concatenate(chunks)
        if scores.shape[1:] == (1,):
            scores = scores[:, 0]
        if self._activation == "Sigmoid" or (self._activation is None and scores.ndim == 1):
            scores = np.exp(-np.logaddexp(0, -scores))  # Unlike 1 / (1 + exp(-x)), never overflows.
        return scores


def _saved_activation(found: TextModel) -> str | None:
    """The name of the activation's class. Each release of sentence-transformers has moved it."""
    config = read_settings(found.tokenizer / "config.json")
    saved = (
        read_settings(found.settings / "config_sentence_transformers.json").get("activation_fn")
        or (config.get("sentence_transformers") or {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    name = str(saved).rpartition(".")[2] if saved else None
    if name not in (None, "Identity", "Sigmoid"):
        raise Error(
            "bad_model", f"the model has the activation {saved}, which shapelane cannot apply"
        )
    return name


def _measure_text(text: Any, index: int) -> int:
    if not isinstance(text, str):
        raise Error("bad_input", f"text {index} is {text!r:.60}, but must be a str")
    try:
        return len(text.encode())
    except UnicodeEncodeError as error:
        raise Error("bad_input", f"text {index} is not valid Unicode: {error}") from None


def _measure_pair(pair: Any, index: int) -> int:
    match pair.tolist() if isinstance(pair, np.ndarray) else pair:
        case [str() as query, str() as document]:
            return _measure_text(query, index) + _measure_text(document, index)
    raise Error("bad_input", f"pair {index} is {pair!r:.60}, but must be (query, document)")
