"""Embeds texts as sentence-transformers does: the mean of the token vectors, at length 1.

MPNet and DistilBERT are laid out here as ONNX graphs, from their published weights, which spares installing PyTorch.
Their matrix products run in 8 bits, with a scale for each token and each output, which is several times as fast.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from vectors import Array, unit

BATCH_TOKENS = 512
HEADS = 12
WORDS, POSITIONS = "embeddings.word_embeddings.weight", "embeddings.position_embeddings.weight"

# Given the token ids of texts of one length, returns a vector for each token.
Model = Callable[[Array], Array]


def token_vectors(texts: list[str], repository: str, load: Callable[[str], Model]) -> Iterator[tuple[int, Array]]:
    """Yields each text's position and the vectors of its tokens, the shortest texts first."""
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    model = load(repository)
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    # A batch holds texts of one length, so no work goes on padding.
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) * length // BATCH_TOKENS + 1):
            if len(batch) > 0:
                yield from zip(batch, model(np.array([tokens[at] for at in batch], np.int64)), strict=True)
        print(f"embedded {np.sum(lengths <= length)} of {len(texts)} texts", file=sys.stderr)


def embed(texts: list[str], repository: str, load: Callable[[str], Model]) -> Array:
    means = {at: vectors.mean(axis=0) for at, vectors in token_vectors(texts, repository, load)}
    return unit(np.array([means[at] for at in range(len(texts))]))


def session(model: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options)


def exported(repository: str) -> Model:
    """Loads a BERT that is published in ONNX's format."""
    model = session(hf_hub_download(repository, "onnx/model.onnx"))

    def run(ids: Array) -> Array:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(model.run(["last_hidden_state"], inputs)[0])

    return run


@dataclass(frozen=True)
class Layer:
    """The names of one transformer layer's weights."""

    query: str
    key: str
    value: str
    attended: str
    attended_norm: str
    widened: str
    narrowed: str
    narrowed_norm: str


class Graph:
    """A stack of transformer layers, from the tokens' first vectors and a bias for the attention scores."""

    def __init__(self, weights: dict[str, Array], epsilon: float) -> None:
        self.weights, self.epsilon = weights, epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str | Array, **attributes: object) -> str:
        names = []
        for given in inputs:
            if isinstance(given, str):
                names.append(given)
            else:
                names.append(f"constant{len(self.constants)}")
                self.constants.append(onnx.numpy_helper.from_array(given, names[-1]))
        output = f"node{len(self.nodes)}"
        domain, _, operator = operator.rpartition(".")
        self.nodes.append(onnx.helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def norm(self, x: str, name: str) -> str:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.node("LayerNormalization", x, weight, bias, epsilon=self.epsilon)

    def linear(self, x: str, *names: str) -> list[str]:
        peak = self.node("ReduceMax", self.node("Abs", x), axes=[-1])
        scaled = self.node("Div", x, peak)
        outputs = []
        for name in names:
            weight = self.weights[f"{name}.weight"]
            # Seven bits, since a processor without VNNI sums pairs of products in sixteen.
            steps = np.abs(weight).max(axis=1) / 63
            codes = np.rint(weight.T / steps).astype(np.int8)
            product = self.node("com.microsoft.DynamicQuantizeMatMul", scaled, codes, steps)
            outputs.append(self.node("Add", self.node("Mul", product, peak), self.weights[f"{name}.bias"]))
        return outputs

    def finish(self, first_norm: str, prefixes: list[str], names: Layer) -> onnxruntime.InferenceSession:
        x = self.norm("tokens", first_norm)
        for at in prefixes:
            projected = self.linear(x, at + names.query, at + names.key, at + names.value)
            mixed = self.node("com.microsoft.MultiHeadAttention", *projected, "", "", "bias", num_heads=HEADS)
            x = self.norm(self.node("Add", x, *self.linear(mixed, at + names.attended)), at + names.attended_norm)
            wide = self.node("com.microsoft.Gelu", *self.linear(x, at + names.widened))
            x = self.norm(self.node("Add", x, *self.linear(wide, at + names.narrowed)), at + names.narrowed_norm)
        tokens, bias, output = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * rank)
            for name, rank in (("tokens", 3), ("bias", 4), (x, 3))
        )
        graph = onnx.helper.make_graph(self.nodes, "encoder", [tokens, bias], [output], self.constants)
        versions = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
        return session(onnx.helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())


def mpnet(repository: str) -> Model:
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    names = Layer(
        *("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", "attention.LayerNorm"),
        *("intermediate.dense", "output.dense", "output.LayerNorm"),
    )
    model = Graph(weights, 1e-5).finish("embeddings.LayerNorm", [f"encoder.layer.{i}." for i in range(12)], names)

    def run(ids: Array) -> Array:
        at = np.arange(ids.shape[1])
        # Positions count from two. The distance between two tokens falls in one of 16 buckets for each direction:
        # its own if it is under 8, and then by its logarithm up to 128.
        tokens = weights[WORDS][ids] + weights[POSITIONS][at + 2]
        ahead = at[None, :] - at[:, None]
        far = np.minimum(8 + 2 * np.log2(np.maximum(abs(ahead), 8) / 8), 15).astype(int)
        buckets = np.where(abs(ahead) < 8, abs(ahead), far) + 16 * (ahead > 0)
        bias = weights["encoder.relative_attention_bias.weight"][buckets].transpose(2, 0, 1)[None]
        return np.asarray(model.run(None, {"tokens": tokens, "bias": np.ascontiguousarray(bias)})[0])

    return run


def distilbert(repository: str) -> Model:
    published = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {name.removeprefix("distilbert."): value for name, value in published.items()}
    names = Layer(
        *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"),
        *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
    )
    model = Graph(weights, 1e-12).finish("embeddings.LayerNorm", [f"transformer.layer.{i}." for i in range(6)], names)

    def run(ids: Array) -> Array:
        length = ids.shape[1]
        tokens = weights[WORDS][ids] + weights[POSITIONS][:length]
        bias = np.zeros((1, HEADS, length, length), np.float32)
        return np.asarray(model.run(None, {"tokens": tokens, "bias": bias})[0])

    return run
