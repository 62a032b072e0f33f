"""A deterministic stand-in for the models that make sparse and dense vectors of texts."""

import collections
import random
import zlib

TEXTS = [" ".join(random.Random(i).choices([f"w{n}" for n in range(60)], k=3 + i % 7)) + f" only{i}" for i in range(80)]


def sparse(text):
    """Returns the indices and the values. The values depend on the whole text, so that no two texts tie."""
    counts = collections.Counter(zlib.crc32(word.encode()) for word in text.split())
    scale = 1 + random.Random(text).random()
    return list(counts), [count * scale for count in counts.values()]


def dense(text, size=24):
    of_words = [random.Random(word) for word in text.split()]
    return [sum(rng.gauss(0, 1) for rng in of_words) for _ in range(size)]
