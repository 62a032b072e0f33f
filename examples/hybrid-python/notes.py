"""Searches a folder of notes by their words and their meaning.

    python notes.py sync FOLDER
    python notes.py search "why does the build fail" --where "file like 'work/%' and modified > '2025-01-01'"

Each paragraph of a .md or .txt file is a row. Run sync again after any change: it embeds only the files that
differ, and drops those that are gone. The first run downloads a model of 90 MB from the Hugging Face hub.
"""

import argparse
import functools
import hashlib
import re
import sys
import textwrap
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import segivf
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


@functools.cache
def model() -> tuple[Any, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    return tokenizer, onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(text: str) -> Any:
    """Returns the mean of the vectors of a text's tokens. Any other model can take this one's place."""
    tokenizer, session = model()
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    (tokens,) = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids})
    return tokens[0].mean(axis=0)


def sync(index: Path, folder: Path) -> None:
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    # The block commits at its end, so searches see all of a sync or none of it.
    with segivf.open(index, text="body") as ix:
        known = {row.fields["file"]: row.fields["hash"] for row in ix.scroll("paragraph = 1", fields=["file", "hash"])}
        for path in sorted(folder.rglob("*")):
            if path.suffix not in (".md", ".txt") or not path.is_file():
                continue
            file, content = path.relative_to(folder).as_posix(), path.read_bytes()
            paragraphs = [p.strip() for p in re.split(r"\n\s*\n", content.decode(errors="replace")) if p.strip()]
            digest = hashlib.sha256(content).hexdigest()
            if not paragraphs:
                continue
            before = known.pop(file, None)
            if before == digest:
                continue
            print("indexing", file)
            if before:  # It may have had more paragraphs.
                ix.delete(where="file = ?", params=[file])
            about = {"file": file, "hash": digest, "modified": datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)}
            rows = [about | {"paragraph": n, "body": body} for n, body in enumerate(paragraphs, 1)]
            ix.upsert([f"{file}#{row['paragraph']}" for row in rows], [embed(body) for body in paragraphs], rows)
        ix.delete(where="file in ?", params=[list(known)])
        for file in sorted(known):
            print("removing", file)


def search(index: Path, question: str, where: str | None, k: int) -> None:
    with segivf.open(index, read_only=True) as ix:
        for hit in ix.search(embed(question), text=question, where=where, k=k, fields=["body"]):
            print(f"{hit.score:.2f}  {hit.id}  {textwrap.shorten(hit.fields['body'], 100)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["sync", "search"])
    parser.add_argument("argument", help="the folder, or the question")
    parser.add_argument("--index", type=Path, default="notes.index")
    parser.add_argument("--where", help="a condition on file, modified or paragraph, as in SQL")
    parser.add_argument("-k", type=int, default=5, help="the number of hits")
    args = parser.parse_args()
    try:
        if args.command == "sync":
            sync(args.index, Path(args.argument))
        else:
            search(args.index, args.argument, args.where, args.k)
    except (segivf.Error, OSError) as error:
        sys.exit(f"notes: {error}")


if __name__ == "__main__":
    main()
