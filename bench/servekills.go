package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/segivf/segivf/bench/report"
)

// KillsResult is what was left of the points that were upserted while the server was killed.
type KillsResult struct {
	Machine      Machine `json:"machine"`
	Data         Shape   `json:"data"`
	Kills        int     `json:"kills"`
	Acknowledged int     `json:"acknowledged"` // points
	Lost         int     `json:"lost"`         // of those, at the worst count
	Cut          int     `json:"cut"`          // upserts that had no answer
	Split        int     `json:"split"`        // of those, the ones that were stored in part
}

const (
	// There is a collection more than may be open, so that some kills fall within a closing or an opening.
	killedCollections = 3
	// A kill comes up to this long after the first acknowledgement.
	killWithin = 200 * time.Millisecond
	// countedIDs is how many ids one request asks about.
	countedIDs = 50_000
)

const killsMethod = "16 connections upsert 1 to 16 new points at a time to three collections, of which two may be " +
	"open. The server is killed at a random moment within 200 ms of the first answer. The next one counts the " +
	"points that were acknowledged in that turn, and those of each upsert without an answer. The last counts them all."

// upserted is a request's collection and points.
type upserted struct {
	collection int
	ids        []int
}

// ServeKills kills the server under a load of upserts, again and again.
func (r Runner) ServeKills(ctx context.Context, d *Data, o ServeOptions) (*KillsResult, error) {
	if o.Kills < 1 {
		return nil, errors.New("the workload needs at least one kill")
	}
	result := &KillsResult{Machine: thisMachine(), Data: d.Shape, Kills: o.Kills}
	return result, o.inScratch(func(o hosting) error {
		o = o.with("--max-open", strconv.Itoa(killedCollections-1))
		err := o.run(ctx, func(h *host) (err error) {
			for n := range killedCollections {
				err = cmp.Or(err, h.numbered(n).create(ctx, d))
			}
			return err
		})
		var all, acknowledged, cut []upserted
		random, first := rand.New(rand.NewPCG(1, 0)), 0
		for kill := 0; kill < o.Kills && err == nil; kill++ {
			r.progress("Killing", kill, o.Kills)
			err = o.run(ctx, func(h *host) (err error) {
				if err := result.check(ctx, h, acknowledged, cut); err != nil {
					return err
				}
				after := time.Duration(random.Int64N(int64(killWithin)))
				acknowledged, cut, err = upsertUntilKilled(ctx, h, d, first, after)
				return err
			})
			all = append(all, acknowledged...)
			for _, u := range slices.Concat(acknowledged, cut) {
				first = max(first, slices.Max(u.ids)+1)
			}
		}
		for _, u := range all {
			result.Acknowledged += len(u.ids)
		}
		if err != nil {
			return err
		}
		return o.run(ctx, func(h *host) error { return result.check(ctx, h, all, cut) })
	})
}

// upsertUntilKilled sends points with ids from first on, and kills the server some time after its first answer.
func upsertUntilKilled(
	ctx context.Context, h *host, d *Data, first int, after time.Duration,
) (acknowledged, cut []upserted, err error) {
	var mu sync.Mutex
	alive, end := context.WithCancel(ctx)
	defer end()
	killSoon := sync.OnceFunc(func() {
		time.AfterFunc(after, func() {
			end()
			_ = h.process.Process.Kill() // it fails only if the process has ended
		})
	})
	traffic{connections: writers, duration: time.Minute}.run(alive, func(n int) error {
		// Runs of upserts go to one collection, or the server would do little but close and open them.
		u := upserted{n / (4 * writers) % killedCollections, idsFrom(first+n*mixedBatch, 1+n%mixedBatch)}
		failure := h.numbered(u.collection).upsert(ctx, d, u.ids[0], u.ids[0]+len(u.ids))
		killSoon()
		mu.Lock()
		defer mu.Unlock()
		if failure == nil {
			acknowledged = append(acknowledged, u)
			return nil
		}
		cut = append(cut, u)
		if alive.Err() == nil {
			err = cmp.Or(err, failure)
		}
		return failure
	})
	return acknowledged, cut, cmp.Or(err, ctx.Err())
}

func (k *KillsResult) check(ctx context.Context, h *host, acknowledged, cut []upserted) error {
	var ids [killedCollections][]int
	for _, u := range acknowledged {
		ids[u.collection] = append(ids[u.collection], u.ids...)
	}
	lost := 0
	for collection := range ids {
		for some := range slices.Chunk(ids[collection], countedIDs) {
			found, err := h.numbered(collection).count(ctx, some)
			if err != nil {
				return err
			}
			lost += len(some) - found
		}
	}
	k.Lost, k.Cut = max(k.Lost, lost), k.Cut+len(cut)
	for _, u := range cut {
		found, err := h.numbered(u.collection).count(ctx, u.ids)
		if err != nil {
			return err
		}
		if found != 0 && found != len(u.ids) {
			k.Split++
		}
	}
	return nil
}

// Page lays out the result.
func (k *KillsResult) Page() report.Page {
	table := figures(strconv.Itoa(k.Kills)+" kills",
		"points acknowledged", strconv.Itoa(k.Acknowledged), "lost", strconv.Itoa(k.Lost),
		"upserts without an answer", strconv.Itoa(k.Cut), "stored in part", strconv.Itoa(k.Split))
	return page("segivf: kills", k.Machine, k.Data.section(nil, table), hostMethod, killsMethod)
}
