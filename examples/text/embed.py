"""Adds a vector to each line of JSON on standard input, made from its "text". A line of plain text is a query."""

import json
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    for line in filter(str.strip, sys.stdin):
        row = json.loads(line) if line.startswith("{") else {"text": line.strip()}
        ids = np.array([tokenizer.encode(row["text"]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        # The text's vector is the mean of its tokens'. Cosine ignores its length.
        row["vector"] = model.run(["last_hidden_state"], inputs)[0][0].mean(axis=0).tolist()
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
