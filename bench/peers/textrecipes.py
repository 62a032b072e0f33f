"""Writes the data sets for `segbench text`, `relevance`, `hybrid` and `sparse`.

gcide    the entries of Debian's dict-gcide, with two groups of queries from WordNet: its names of several words,
         and runs of two to four words from its example sentences
glosses  the texts of gloss, beside its vectors; needs gloss
judged   a copy of the BEIR-style folder in --source, with vectors from all-MiniLM-L6-v2
bm25     Qdrant's BM25 vectors for gcide's entries, and for WordNet's example sentences as queries; needs gcide
learned  sparse vectors shaped like SPLADE's, derived from gloss's dense ones; needs gloss
"""

import argparse
import gzip
import re
import shutil
import string
from pathlib import Path

import numpy as np
from recipes import QUERIES, wordnet
from textsets import SparseRows, read_texts, write_sparse, write_texts
from vectors import Array, read, write

GCIDE = Path("/usr/share/dictd")
BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
LEARNED_TERMS = 8192


def plain(text: str) -> str:
    """Leaves lower-case words between single spaces, which every engine splits alike."""
    return " ".join(re.findall("[a-z0-9]+", text.lower()))


def number(digits: str) -> int:
    return sum(BASE64.index(digit) << 6 * place for place, digit in enumerate(reversed(digits)))


def gcide(folder: Path, _source: Path) -> None:
    text = gzip.decompress((GCIDE / "gcide.dict.dz").read_bytes()).decode("latin-1")
    lines = (line.split("\t") for line in (GCIDE / "gcide.index").read_text("latin-1").splitlines())
    spans = sorted({(number(start), number(size)) for word, start, size in lines if not word.startswith("00-database")})
    write_texts(folder / "corpus.jsonl", {"": [plain(text[start : start + size]) for start, size in spans]})
    _, examples, lemmas = wordnet()
    random, runs = np.random.default_rng(1), []
    for words in (plain(example).split() for example in examples[: 2 * QUERIES]):
        size = random.integers(2, 5)
        if len(words) >= size:
            start = random.integers(len(words) - size + 1)
            runs.append(" ".join(words[start : start + size]))
    names = [plain(lemma) for lemma in lemmas if " " in lemma]
    write_texts(folder / "queries.jsonl", {"names": names[:QUERIES], "prose": runs[:QUERIES]})


def glosses(folder: Path, _source: Path) -> None:
    definitions, examples, _ = wordnet()
    for name in ("base.fbin", "queries.fbin"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(Path("..", "gloss", name))
    write_texts(folder / "corpus.jsonl", {"": [plain(text) for text in definitions]})
    write_texts(folder / "queries.jsonl", {"": [plain(text) for text in examples[:QUERIES]]})


def judged(folder: Path, source: Path) -> None:
    from encoders import embed, exported

    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    corpus, queries = read_texts(folder, "corpus"), read_texts(folder, "queries")
    rows = embed(corpus + queries, "Xenova/all-MiniLM-L6-v2", exported)
    write(folder / "base.fbin", rows[: len(corpus)])
    write(folder / "queries.fbin", rows[len(corpus) :])


def bm25(folder: Path, _source: Path) -> None:
    from qdrant_edge import Bm25

    (folder / "idf").touch()
    model = Bm25()
    for name, vectors in (
        ("base", map(model.embed_document, read_texts(folder.with_name("gcide"), "corpus"))),
        ("queries", map(model.embed_query, wordnet()[1][:QUERIES])),
    ):
        write_sparse(folder / f"{name}.csr", [(np.array(v.indices), np.array(v.values)) for v in vectors])


def learned(folder: Path, _source: Path) -> None:
    """Takes some of the dense vectors as terms. A vector has a term if their cosine passes the term's threshold.

    The thresholds put term i in 20 / (i + 60) of the documents, and in 0.4 times that share of the queries: about 100
    and 40 terms each. A weight is log(1 + the excess, in standard deviations), so most are small and alike.
    """
    base, queries = (read(folder.with_name("gloss") / f"{name}.fbin") for name in ("base", "queries"))
    terms, shares = np.array(base[-LEARNED_TERMS:]), 20 / (np.arange(LEARNED_TERMS) + 60)

    def sparse(rows: Array, shares: Array) -> SparseRows:
        sample = np.sort(terms @ rows[:5000].T)
        ranks = ((1 - shares) * (sample.shape[1] - 1)).astype(int)
        thresholds, spreads = sample[np.arange(LEARNED_TERMS), ranks], sample.std(axis=1)
        vectors = []
        for batch in np.array_split(rows, len(rows) // 1000 + 1):
            for cosines in batch @ terms.T:
                found = np.flatnonzero(cosines > thresholds)
                vectors.append((found, np.log1p((cosines[found] - thresholds[found]) / spreads[found])))
        return vectors

    write_sparse(folder / "base.csr", sparse(base[:-LEARNED_TERMS], shares))
    write_sparse(folder / "queries.csr", sparse(queries, 0.4 * shares))


RECIPES = {recipe.__name__: recipe for recipe in (gcide, glosses, judged, bm25, learned)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("folder", type=Path, help="to write, beside those that it needs")
    parser.add_argument("--source", type=Path, default=Path())
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    RECIPES[args.name](args.folder, args.source)


if __name__ == "__main__":
    main()
