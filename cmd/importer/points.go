package importer

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"
)

const (
	// batchBytes is about the most JSON in one request. Larger ones gain little, and need a server with more memory.
	batchBytes = 2 << 20
	// firstBatch is how many points are asked for before their size is known.
	firstBatch = 16
	// saveInterval is about how much work a break can waste. Each saving of the mark is a commit.
	saveInterval = 2 * time.Second
)

type point struct {
	ID      jsontext.Value `json:"id"`
	Vector  jsontext.Value `json:"vector"`
	Payload jsontext.Value `json:"payload,omitzero"`
}

func (p point) size() int { return len(p.ID) + len(p.Vector) + len(p.Payload) }

type page struct {
	Points []point        `json:"points"`
	Next   jsontext.Value `json:"next_page_offset"`
}

// copyPoints copies those from the mark on, in the order of their ids. It reads a page while it writes the last.
func (c *copying) copyPoints(ctx context.Context) error {
	work, ctx := errgroup.WithContext(ctx)
	pages, first := make(chan page), c.mark.Next
	work.Go(func() error {
		defer close(pages)
		return c.read(ctx, first, pages)
	})
	work.Go(func() error {
		var saved time.Time
		for p := range pages {
			if err := (&Collection{Server: c.To, path: c.path}).write(ctx, p.Points); err != nil {
				return err
			}
			c.mark.Next, c.mark.Points = nil, c.mark.Points+len(p.Points)
			c.Progress(c.name, c.mark.Points, c.source.Points)
			if given(p.Next) && time.Since(saved) >= saveInterval {
				c.mark.Next, saved = p.Next, time.Now()
				if err := c.save(ctx, map[string]any{}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return work.Wait()
}

// limits are what a collection's strict mode allows in one request.
type limits struct {
	Enabled bool `json:"enabled"`
	Page    int  `json:"max_query_limit"`
	Upsert  int  `json:"upsert_max_batchsize"`
}

func (i *info) limits() (l limits) {
	if json.Unmarshal(i.Config.Strict, &l) != nil || !l.Enabled {
		return limits{}
	}
	return l
}

// within returns n, or the limit if there is one and it is less.
func within(n, limit int) int {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}

func (c *copying) read(ctx context.Context, from jsontext.Value, pages chan<- page) error {
	for limit, most := firstBatch, within(c.Batch, c.source.limits().Page); ; {
		request := map[string]any{"limit": min(limit, most), "with_payload": true, "with_vector": true}
		if given(from) {
			request["offset"] = from
		}
		var p page
		if err := c.From.call(ctx, http.MethodPost, c.path+"/points/scroll", request, &p); err != nil {
			return err
		}
		size := 1
		for i, point := range p.Points {
			size += point.size()
			if !given(point.Vector) {
				p.Points[i].Vector = jsontext.Value("{}")
			}
		}
		select {
		case pages <- p:
		case <-ctx.Done():
			return ctx.Err()
		}
		switch {
		case !given(p.Next):
			return nil
		case bytes.Equal(p.Next, from):
			return fmt.Errorf("%s: the pages of %s do not get past the id %s", c.From.name, c.name, from)
		}
		from, limit = p.Next, max(batchBytes*len(p.Points)/size, 1)
	}
}

// write upserts points, in several requests if they turn out larger than those before them.
func (c *Collection) write(ctx context.Context, points []point) error {
	for len(points) > 0 {
		n := 0
		for size := 0; n < within(len(points), c.limits.Upsert) && size < 2*batchBytes; n++ {
			size += points[n].size()
		}
		request := map[string]any{"points": points[:n]}
		if err := c.call(ctx, http.MethodPut, c.path+"/points?wait=true", request, nil); err != nil {
			return fmt.Errorf("the points from %s to %s: %w", points[0].ID, points[n-1].ID, err)
		}
		points = points[n:]
	}
	return nil
}
