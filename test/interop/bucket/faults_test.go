package bucket_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/s3store"
	"github.com/segivf/segivf/test/ledger"
	"github.com/segivf/segivf/test/s3test"
)

// locate returns a test's folder as a machine with an empty cache sees it through an endpoint.
func locate(t testing.TB, endpoint string) segivf.Location {
	cache, err := segivf.OpenCache(segivf.CacheOptions{OnDemand: true})
	ok(t, err)
	t.Cleanup(cache.Close)
	at := ledger.In(s3test.Store(t, endpoint), folder(t))
	at.Cache = cache
	return at
}

func playThrough(t *testing.T, seed uint64, silence time.Duration, choose func(s3test.Request) s3test.Fault) {
	proxy := s3test.NewProxy(t, endpoint, 0)
	var mu sync.Mutex
	proxy.SetFaults(func(r s3test.Request) s3test.Fault {
		mu.Lock()
		defer mu.Unlock()
		return choose(r)
	})
	faulty := locate(t, proxy.URL)
	config := s3store.Config{Endpoint: proxy.URL, Key: s3test.Key, Secret: s3test.Secret}
	config.Silence, config.Backoff = silence, time.Millisecond
	store, err := s3store.New(t.Context(), config)
	ok(t, err)
	hidden.Of(&faulty).Store = store
	ledger.Ledger(seed).Play(t, faulty, locate(t, endpoint))
}

// firstTries spoils the first try of every request that is chosen.
func firstTries(fault s3test.Fault, chosen func(s3test.Request) bool) func(s3test.Request) s3test.Fault {
	spoilt := map[string]bool{}
	return func(r s3test.Request) s3test.Fault {
		key := r.Kind + " " + r.Path
		if spoilt[key] = !spoilt[key] && chosen(r); spoilt[key] {
			return fault
		}
		return s3test.None
	}
}

func TestEveryRequestIsSpoiled(t *testing.T) {
	all := func(s3test.Request) bool { return true }
	puts := func(r s3test.Request) bool { return r.Kind == "PUT" }
	for name, choose := range map[string]func(s3test.Request) s3test.Fault{
		"fails":       firstTries(s3test.Fail, all),
		"conflicts":   firstTries(s3test.Conflict, puts),
		"loses-reply": firstTries(s3test.LoseReply, all),
		"is-repeated": func(s3test.Request) s3test.Fault { return s3test.Repeat },
		"is-cut":      firstTries(s3test.CutBody, func(r s3test.Request) bool { return r.Kind == "GET" }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			playThrough(t, 1, 0, choose)
		})
	}
}

// A stall costs its time-out, so each run takes a share of the requests, and the runs wait together.
func TestEveryRequestStalls(t *testing.T) {
	const shares = 6
	var runs sync.WaitGroup
	for share := range shares {
		runs.Go(func() {
			t.Run(string(rune('a'+share)), func(t *testing.T) {
				sent, retry := 0, map[string]bool{}
				playThrough(t, 2, 400*time.Millisecond, func(r s3test.Request) s3test.Fault {
					if key := r.Kind + r.Path; retry[key] {
						delete(retry, key)
					} else if sent++; sent%shares == share {
						retry[key] = true
						return []s3test.Fault{s3test.Stall, s3test.StallReply}[sent/shares%2]
					}
					return s3test.None
				})
			})
		})
	}
	runs.Wait()
}

func TestFaultsThatOutlastTheRetries(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	for seed := range uint64(4) {
		t.Run(string(rune('a'+seed)), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			faults := []s3test.Fault{s3test.Fail, s3test.LoseReply, s3test.Repeat}
			playThrough(t, seed, 0, func(s3test.Request) s3test.Fault {
				if random.IntN(6) > 0 {
					return s3test.None
				}
				return faults[random.IntN(len(faults))]
			})
		})
	}
}
