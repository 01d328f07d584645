"""Turns texts into token ids with Hugging Face's `tokenizers`, as sentence-transformers does."""

import array
import functools
import importlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._options import StrPath
from ._text_files import read_settings

TextOrPair: TypeAlias = str | Sequence[str]
EncodeBatch: TypeAlias = Callable[[list[Any]], list[Any]]

# transformers writes 1e30 as the `model_max_length` of a tokenizer that has no limit.
NO_LIMIT = 2**31
# A pair has up to four special tokens, which truncation cannot remove.
MIN_LENGTH = 4

# transformers lets these keys of tokenizer_config.json override the fields of a BertNormalizer.
BERT_OVERRIDES = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def import_text_extra(package: str) -> Any:
    """Imports a package of the `text` extra, which `import shapelane` does not need."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        message = f"text needs the package {error.name}\n  pip install 'shapelane[text]'"
        raise Error("unavailable", message) from None


class Tokens(NamedTuple):
    """The tokens of several texts, end to end and without padding."""

    ids: NDArray[np.int32]
    type_ids: NDArray[np.uint8]
    lengths: NDArray[np.int64]
    """The number of tokens in each text or pair, including special tokens."""


class Tokenizer:
    """A model folder's tokenizer, with the folder's maximum length, prompts and lower-casing.

    `max_length` overrides the folder's. `settings` is the folder that holds the
    sentence-transformers files, if that is not `folder`. Threads may share a tokenizer.
    """

    def __init__(
        self, folder: StrPath, max_length: int | None = None, settings: StrPath | None = None
    ) -> None:
        folder, settings = Path(folder), Path(settings or folder)
        self._file = folder / "tokenizer.json"
        self._config = read_settings(folder / "tokenizer_config.json")
        module = read_settings(settings / "sentence_bert_config.json")
        model = read_settings(settings / "config_sentence_transformers.json")
        self._pools_prompt = all(
            read_settings(file).get("include_prompt", True)
            for file in settings.glob("*_Pooling/config.json")
        )
        self._lower_case = bool(module.get("do_lower_case"))

        positions = read_settings(folder / "config.json").get("max_position_embeddings")
        if max_length is None:
            max_length = _smallest_limit(module.get("max_seq_length")) or _smallest_limit(
                self._config.get("model_max_length"), positions
            )
        elif max_length < MIN_LENGTH:
            message = f"max_length is {max_length}, but must be at least {MIN_LENGTH}"
            raise Error("bad_setup", message)
        elif max_length > (_smallest_limit(positions) or max_length):
            message = f"max_length is {max_length}, but the model has only {positions} positions"
            raise Error("bad_setup", message)
        self.max_length: int | None = max_length
        """The most tokens that the model takes, or None if the folder states no limit."""
        self.prompts: dict[str, str] = model.get("prompts") or {}
        """The folder's prompts, by name."""
        self.default_prompt: str = self.prompts.get(model.get("default_prompt_name") or "") or ""

        self._encode_truncated = self._load(truncate=True)

    def encode(
        self, batch: Sequence[TextOrPair], *, prompt: str | None = None, truncate: bool = True
    ) -> Tokens:
        """Tokenizes texts, or pairs of texts. `prompt` goes before each text, or each pair's first.

        The default prompt is the folder's. Without `truncate`, a length may exceed `max_length`.
        """
        prompt = self.default_prompt if prompt is None else prompt
        if prompt and not self._pools_prompt:
            raise Error(
                "bad_model",
                "the model leaves prompts out of its pooling, which shapelane cannot apply\n"
                "  give an empty prompt",
            )
        encode = self._encode_truncated if truncate else self._encode_whole
        encodings = encode([_with_prompt(prompt, each) for each in batch])
        ids = array.array("i")
        for encoding in encodings:
            ids.fromlist(encoding.ids)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        # A type id depends only on the part of the template that a token is in. So if a single
        # text's are all 0, so are those of every shorter text.
        has_pairs = not all(isinstance(each, str) for each in batch)
        if has_pairs or (encodings and any(encodings[lengths.argmax()].type_ids)):
            type_ids = b"".join([bytes(encoding.type_ids) for encoding in encodings])
        else:
            type_ids = bytes(len(ids))
        return Tokens(np.frombuffer(ids, np.int32), np.frombuffer(type_ids, np.uint8), lengths)

    @functools.cached_property
    def _encode_whole(self) -> EncodeBatch:
        return self._load(truncate=False)

    def _load(self, truncate: bool) -> EncodeBatch:
        spec = _read_tokenizer(self._file)
        spec["normalizer"] = self._normalizer(spec.get("normalizer"))
        if truncate and self.max_length is not None:
            spec["truncation"] = {
                "max_length": self.max_length,
                "direction": "Left" if self._config.get("truncation_side") == "left" else "Right",
                "strategy": "LongestFirst",
                "stride": 0,
            }
        tokenizer = _build_tokenizer(spec, self._file)
        encode: EncodeBatch = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
        return encode

    def _normalizer(self, saved: dict[str, Any] | None) -> dict[str, Any] | None:
        if saved and saved.get("type") == "BertNormalizer":
            for key, field in BERT_OVERRIDES.items():
                if self._config.get(key) is not None:
                    saved[field] = self._config[key]
        if not self._lower_case:
            return saved
        return {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, *filter(None, [saved])]}


class TextCodec:
    """A generative model's tokenizer, which never truncates. Threads may share it."""

    # Some decoders treat a text's first token specially, such as by dropping its space. New tokens
    # are therefore decoded together with up to this many tokens of the prompt.
    PROMPT_CONTEXT = 8

    def __init__(self, folder: Path) -> None:
        file = folder / "tokenizer.json"
        self._tokenizer = _build_tokenizer(_read_tokenizer(file), file)

    def encode(self, text: str) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error("bad_input", f"the prompt is not valid Unicode: {error}") from None
        return list(self._tokenizer.encode(text).ids)

    def decode(self, chunks: Iterable[list[int]], prompt: list[int]) -> Iterator[str]:
        """Yields the text that each chunk of tokens adds to the prompt, without special tokens.

        A character whose bytes span several tokens is held back until it is complete.
        """
        shown = prompt[-self.PROMPT_CONTEXT :]
        held: list[int] = []

        def new_text() -> str:
            return str(self._tokenizer.decode(shown + held)[len(self._tokenizer.decode(shown)) :])

        for chunk in chunks:
            held += chunk
            if (text := new_text()) and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text
                shown, held = held, []
        if text := new_text():
            yield text


def _read_tokenizer(file: Path) -> dict[str, Any]:
    """Returns the contents of a tokenizer.json, with its padding and truncation turned off."""
    import_text_extra("tokenizers")
    spec = read_settings(file)
    if not spec:
        raise Error(
            "bad_model",
            f"'{file.parent}' has no tokenizer.json\n"
            "  save one with transformers: "
            "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)",
        )
    return spec | {"padding": None, "truncation": None}


def _build_tokenizer(spec: dict[str, Any], file: Path) -> Any:
    """Settings go in through the JSON, whose format `tokenizers` 0.x and 1.x share."""
    tokenizers = import_text_extra("tokenizers")
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
        return tokenizer if tokenizers.__version__.startswith("0.") else tokenizer.compile()
    except Exception as error:  # tokenizers 0.x raises no narrower class.
        raise Error("bad_model", f"cannot read '{file}': {error}") from None


def _smallest_limit(*limits: object) -> int | None:
    stated = [int(each) for each in limits if isinstance(each, int | float) and 0 < each < NO_LIMIT]
    return min(stated, default=None)


def _with_prompt(prompt: str, item: TextOrPair) -> str | tuple[str, str]:
    if isinstance(item, str):
        return prompt + item
    first, second = item
    return prompt + first, second
