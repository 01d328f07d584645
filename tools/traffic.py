"""Writes the benchmarks' requests: the distinct paragraphs of Python's own help topics.

Usage: python tools/traffic.py FILE [TOKENIZER]

Each line of FILE holds one request's token ids, from the file TOKENIZER or else from MiniLM's
tokenizer, which has BERT's vocabulary. The published figures use Python 3.11.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from statistics import fmean

import tokenizers
from models import MINILM

MIN_WORDS = 3
MAX_TOKENS = 256


def paragraphs() -> list[str]:
    words = (paragraph.split() for topic in topics.values() for paragraph in topic.split("\n\n"))
    return list(dict.fromkeys(" ".join(each) for each in words if len(each) >= MIN_WORDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tokenizer", nargs="?")
    arguments = parser.parse_args()
    file: Path = arguments.file
    tokenizer = (
        tokenizers.Tokenizer.from_file(arguments.tokenizer)
        if arguments.tokenizer
        else tokenizers.Tokenizer.from_pretrained(MINILM)
    ).compile()
    truncation = tokenizers.Truncation(MAX_TOKENS)
    requests = [
        tokenizer.encode(text, padding=None, truncation=truncation).ids for text in paragraphs()
    ]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(" ".join(map(str, ids)) + "\n" for ids in requests))
    print(f"{len(requests)} requests, of {fmean(map(len, requests)):.1f} tokens on average")


if __name__ == "__main__":
    main()
