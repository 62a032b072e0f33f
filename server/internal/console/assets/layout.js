// Lays vectors out in a plane so that neighbours stay together, in the manner of UMAP: each point is drawn to its
// nearest neighbours, and pushed from others at random. Distances between far groups mean little.

/** More neighbours keep more of the overall shape, and fewer show smaller groups. */
const neighbourCount = 8;
/** More rounds settle the layout better, and take longer. */
const rounds = 200;
const pushesPerPull = 5;
/** No step is longer than this, so that two points that nearly meet are not flung apart. */
const longestStep = 4;

/** Returns the same numbers from 0 to 1 each time, so that one sample has one map. */
function seededRandom() {
  let state = 1;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/**
 * @param {Float32Array} a
 * @param {Float32Array} b
 */
function squaredDistance(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) {
    sum += (a[i] - b[i]) * (a[i] - b[i]);
  }
  return sum;
}

/**
 * @param {Float32Array[]} vectors
 * @param {() => Promise<void>} pause
 */
async function nearestNeighbours(vectors, pause) {
  /** @type {{to: number, distance: number}[][]} */
  const nearest = vectors.map(() => []);
  /** @type {(from: number, to: number, distance: number) => void} */
  const offer = (from, to, distance) => {
    const list = nearest[from];
    if (list.length < neighbourCount || distance < list[neighbourCount - 1].distance) {
      list.push({ to, distance });
      list.sort((a, b) => a.distance - b.distance).splice(neighbourCount);
    }
  };
  for (let i = 0; i < vectors.length; i++) {
    for (let j = 0; j < i; j++) {
      const distance = squaredDistance(vectors[i], vectors[j]);
      offer(i, j, distance);
      offer(j, i, distance);
    }
    await pause();
  }
  return nearest.map((list) => list.map(({ to }) => to));
}

/**
 * Returns each vector's x and y, from 0 to 1.
 * @param {Float32Array[]} vectors
 * @param {() => Promise<void>} pause is awaited often, and may throw to stop the work
 */
export async function layOut(vectors, pause) {
  const neighbours = await nearestNeighbours(vectors, pause);
  const random = seededRandom();
  const places = vectors.map(() => ({ x: 10 * random(), y: 10 * random() }));
  const limit = (/** @type {number} */ step) => Math.max(-longestStep, Math.min(longestStep, step));
  /** @type {(a: number, b: number, force: (squared: number) => number, rate: number) => void} */
  const move = (a, b, force, rate) => {
    const dx = places[b].x - places[a].x;
    const dy = places[b].y - places[a].y;
    const strength = force(dx * dx + dy * dy);
    places[a].x += rate * limit(strength * dx);
    places[a].y += rate * limit(strength * dy);
  };
  const pull = (/** @type {number} */ squared) => 2 / (1 + squared);
  const push = (/** @type {number} */ squared) => -2 / ((0.01 + squared) * (1 + squared));
  for (let round = 0; round < rounds; round++) {
    const rate = 1 - round / rounds;
    neighbours.forEach((list, from) => {
      list.forEach((to, rank) => {
        if (random() * Math.sqrt(rank + 1) > 1) {
          return; // nearer neighbours pull more often
        }
        move(from, to, pull, rate);
        move(to, from, pull, rate);
        for (let i = 0; i < pushesPerPull; i++) {
          move(from, Math.floor(random() * places.length), push, rate);
        }
      });
    });
    await pause();
  }
  const xs = toUnit(places.map(({ x }) => x));
  const ys = toUnit(places.map(({ y }) => y));
  return xs.map((x, i) => ({ x, y: ys[i] }));
}

function toUnit(/** @type {number[]} */ values) {
  const least = Math.min(...values);
  const span = Math.max(...values) - least;
  return values.map((value) => (span > 0 ? (value - least) / span : 0.5));
}
