"""Writes the benchmark data sets, each a folder that segbench reads.

words    342k x 300  cosine  the word vectors of spaCy's en_core_web_lg (Explosion); needs micromamba
fashion   60k x 784  l2      Fashion-MNIST (Zalando Research), split as in ann-benchmarks
gloss    117k x 384  cosine  WordNet's definitions (Princeton), embedded by all-MiniLM-L6-v2;
                             the queries are WordNet's example sentences
terms    100k x 768  cosine  WordNet's words and phrases, embedded by all-mpnet-base-v2; the queries are definitions
joined   100k x 1536 cosine  each vector of terms, followed by DistilBERT's for the same text; needs terms
small      4k x 784  l2      the start of fashion, to try the tools on
"""

import argparse
import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from vectors import Array, read, unit, write

QUERIES = 1000
NEIGHBOURS = 100
TERMS = 100_000
FASHION = Path("/usr/share/datasets/fashion-mnist")
WORDNET = Path("/usr/share/wordnet")
SPACY = "spacy-model-en_core_web_lg=3.8.0"

Made = tuple[Array, Array, str]


def words(cache: Path) -> Made:
    prefix = cache / "spacy"
    pattern = "**/vocab/vectors"
    if not any(prefix.glob(pattern)):
        command = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", str(prefix), SPACY]
        subprocess.run(command, check=True)
    table = np.load(next(prefix.glob(pattern)))
    table = table[table.any(axis=1)]
    order = np.random.default_rng(1).permutation(len(table))
    return table[order[QUERIES:]], table[order[:QUERIES]], "cosine"


def images(split: str) -> Array:
    raw = gzip.decompress((FASHION / f"{split}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28 * 28).astype(np.float32)


def fashion(_cache: Path) -> Made:
    return images("train"), images("t10k")[:QUERIES], "l2"


def small(_cache: Path) -> Made:
    return images("train")[:4000], images("t10k")[:200], "l2"


def wordnet() -> tuple[list[str], list[str], list[str]]:
    """Returns WordNet's definitions, its example sentences, and its words and phrases, each shuffled."""
    definitions, examples, lemmas = set(), set(), set()
    for part in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET / f"data.{part}").read_text().splitlines():
            # A synset's line ends: | definition; "example"; "example". The licence's lines have no bar.
            text = line.partition(" | ")[2]
            definitions.add(text.partition('"')[0].strip(" ;:"))
            examples.update(re.findall(r'"([^"]+)"', text))
        for line in (WORDNET / f"index.{part}").read_text().splitlines():
            # The licence's lines start with a space.
            lemmas.add(line.partition(" ")[0].replace("_", " "))
    random = np.random.default_rng(1)

    def shuffled(texts: set[str]) -> list[str]:
        ordered = sorted(texts - {""})
        return [ordered[at] for at in random.permutation(len(ordered))]

    return shuffled(definitions), shuffled(examples), shuffled(lemmas)


# Only the recipes below need the packages that encoders imports.


def gloss(_cache: Path) -> Made:
    from encoders import embed, exported

    definitions, examples, _ = wordnet()
    rows = embed(definitions + examples[:QUERIES], "Xenova/all-MiniLM-L6-v2", exported)
    return rows[:-QUERIES], rows[-QUERIES:], "cosine"


def reverse_dictionary() -> list[str]:
    definitions, _, lemmas = wordnet()
    return lemmas[:TERMS] + definitions[:QUERIES]


def terms(_cache: Path) -> Made:
    from encoders import embed, mpnet

    rows = embed(reverse_dictionary(), "sentence-transformers/all-mpnet-base-v2", mpnet)
    return rows[:TERMS], rows[TERMS:], "cosine"


def joined(cache: Path) -> Made:
    from encoders import distilbert, embed

    first = np.concatenate([read(cache / "data" / "terms" / name) for name in ("base.fbin", "queries.fbin")])
    second = embed(reverse_dictionary(), "distilbert/distilbert-base-uncased", distilbert)
    rows = unit(np.hstack([first, second]))
    return rows[:TERMS], rows[TERMS:], "cosine"


def nearest(base: Array, queries: Array, metric: str) -> Array:
    """Finds each query's true neighbours, best first, in float64."""
    base, queries = base.astype(np.float64), queries.astype(np.float64)
    if metric == "cosine":
        base, queries = unit(base), unit(queries)
    half_squares = np.einsum("nd,nd->n", base, base) / 2 if metric == "l2" else np.zeros(len(base))
    truth = []
    for batch in np.array_split(queries, len(queries) // 100 + 1):
        for costs in half_squares - batch @ base.T:
            best = np.argpartition(costs, NEIGHBOURS)[:NEIGHBOURS]
            truth.append(best[np.argsort(costs[best])])
    return np.array(truth)


RECIPES = {recipe.__name__: recipe for recipe in (words, fashion, gloss, terms, joined, small)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path, help="the folder goes under CACHE/data")
    parser.add_argument("name", choices=RECIPES)
    args = parser.parse_args()
    base, queries, metric = RECIPES[args.name](args.cache.resolve())
    folder = args.cache / "data" / args.name
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "base.fbin", base)
    write(folder / "queries.fbin", queries)
    write(folder / "truth.ibin", nearest(base, queries, metric))
    # Written last: make takes this file to mean that the folder is whole.
    (folder / "metric").write_text(metric)
    print(f"{folder}: {len(base)} x {base.shape[1]}, {metric}", file=sys.stderr)


if __name__ == "__main__":
    main()
