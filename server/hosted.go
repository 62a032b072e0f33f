package server

import (
	"context"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hosted"
)

func init() {
	hosted.Serve = func(ctx context.Context, c hosted.Collection, options any) (any, error) {
		o := options.(Options)
		o.ReadOnly = true
		return newServer(ctx, segivf.Location{}, &c, o)
	}
}
