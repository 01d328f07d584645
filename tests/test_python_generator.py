"""`Generator` in Python: text, streaming, and the life of its streams."""

import asyncio
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from manual import examples_in
from test_generate import expected, export

import shapelane as sl

# SentencePiece's conventions: a word starts with a mark, and a rare character falls back to bytes.
PIECES = ["<pad>", "<s>", "</s>", "<0xE6>", "<0x97>", "<0xA5>"] + [f"▁w{i}" for i in range(6, 64)]
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [{"id": i, "content": PIECES[i], "special": True, **FLAGS} for i in range(3)],
    "pre_tokenizer": METASPACE,
    "decoder": {
        "type": "Sequence",
        "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ],
    },
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in PIECES]},
}
WORDS_ONLY = {"max_tokens": 6, "suppressed_tokens": range(6)}
# T5 has no limit on its positions, so such a stream ends only when it is stopped.
ENDLESS = {"max_tokens": 10**9, "stop_tokens": [], "suppressed_tokens": range(6)}


def with_tokenizer(name, folder):
    shutil.copytree(export(name), folder)
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return folder


@pytest.fixture
def open_generator(tmp_path):
    def open_one(name, **options):
        folder = with_tokenizer(name, tmp_path / name)
        return sl.Generator(folder, providers=[sl.Cpu(threads=1)], **options)

    return open_one


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_texts_and_their_pieces_are_those_of_a_plain_loops_tokens(open_generator, name):
    generator = open_generator(name)
    prompts = [[7, 8, 9], [30], [12, 40]]
    texts = [" ".join(f"w{i}" for i in ids) for ids in prompts]
    requests = [{"input_ids": np.array([ids])} for ids in prompts]
    tokens = expected(name, requests, 6, suppressed=range(6))
    # A decoder continues its prompt, so its answer keeps the first word's space.
    wanted = [("" if name == "t5" else " ") + " ".join(f"w{i}" for i in ids) for ids in tokens]
    assert generator.generate(iter(texts), **WORDS_ONLY) == wanted
    assert generator.generate(texts[0], **WORDS_ONLY) == wanted[0]
    assert "".join(generator.stream(texts[1], **WORDS_ONLY)) == wanted[1]
    assert generator.submit(requests[2], **WORDS_ONLY).result()[0].tolist() == [tokens[2]]
    assert generator.generate([]) == []


def test_a_character_of_several_tokens_is_streamed_whole(tmp_path):
    codec = sl._tokenizer.TextCodec(with_tokenizer("llama", tmp_path / "llama"))
    pieces = codec.decode([[token] for token in [8, 3, 4, 5, 9, 2]], [7])
    assert list(pieces) == [" w8", "日", " w9"]


def test_dropping_an_iterator_cancelling_a_task_and_an_error_each_stop_streams(open_generator):
    generator = open_generator("t5")
    assert next(generator.stream("w7", **ENDLESS))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(generator.submit("w7", **ENDLESS), 0.05))
    with pytest.raises(sl.Error, match="not valid Unicode"):
        generator.generate(["w7", "\ud800"], **ENDLESS)
    generator.close()
    assert generator.report()["requests"] == 3
    with pytest.raises(sl.Error, match="closed"):
        generator.generate("w7")


def test_a_program_exits_while_a_stream_runs_and_its_forked_child_is_refused(tmp_path):
    program = f"""
import os, sys, threading, shapelane as sl
generator = sl.Generator(sys.argv[1], providers=[sl.Cpu(threads=1)])
pieces = generator.stream("w7", **{ENDLESS})
next(pieces)
if os.fork() == 0:
    try:
        generator.generate("w7")
    except sl.Error as error:
        sys.exit(error.code)
os.wait()
threading.Thread(target=list, args=[pieces], daemon=True).start()
"""
    command = [sys.executable, "-W", "ignore", "-c", program, with_tokenizer("t5", tmp_path / "t5")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "closed\n")


@pytest.mark.parametrize("ending", ["", "generator.close(cancel=True)"], ids=["exit", "close"])
def test_streams_that_wait_for_room_in_the_queue_are_stopped_too(tmp_path, ending):
    program = f"""
import sys, threading, time, shapelane as sl
generator = sl.Generator(sys.argv[1], providers=[sl.Cpu(threads=1)], max_streams=1, queue_limit=1)
for _ in range(2):
    generator.submit("w7", **{ENDLESS})
for _ in range(3):
    threading.Thread(target=generator.submit, args=["w7"], kwargs={ENDLESS}, daemon=True).start()
time.sleep(0.5)
print(generator.report()["queued"])
{ending}
"""
    command = [sys.executable, "-c", program, with_tokenizer("t5", tmp_path / "t5")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "1\n"), done.stderr


def test_mistakes_are_named(open_generator):
    generator = open_generator("llama", context_length=2, memory_budget="1MiB")
    for options, message in [
        ({"max_token": 3}, "did you mean 'max_tokens'"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"stop_tokens": "end"}, "stop_tokens cannot be 'end'"),
    ]:
        with pytest.raises(sl.Error, match=message):
            generator.generate("w7", **options)
    with pytest.raises(sl.Error, match="has 3 tokens, but the generator takes at most 2"):
        list(generator.stream("w7 w8 w9"))
    with pytest.raises(sl.Error, match="give a dict with 'input_features'"):
        open_generator("whisper").generate("w7")
    with pytest.raises(sl.Error, match=r"has no tokenizer\.json"):
        sl.Generator(export("gpt2")).generate("w7")


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    with_tokenizer("t5", tmp_path / "smollm2")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples_in("docs/generation.md")), {})
    assert capsys.readouterr().out
