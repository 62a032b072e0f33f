package lake

import (
	"context"
	"fmt"

	"github.com/segivf/segivf/lake/internal/hudi"
)

// A scheduler that has Hudi's own reader runs "plan-merge" before it plans a
// build or a search. If the reply lists slices, it copies them, runs
// "commit-merge" with that reply, and plans again.

func onHudi(step func(context.Context, *hudi.Table, hudi.Merge) (any, error)) func(context.Context, *request) (any, error) {
	return onTable(func(ctx context.Context, t *Table, r *request) (any, error) {
		source, ok := t.source.(*hudi.Table)
		if !ok {
			return nil, fmt.Errorf("table %s is not a Hudi table", t.info.Name)
		}
		return step(ctx, source, r.Merge)
	})
}

func planMergeStep(ctx context.Context, t *hudi.Table, m hudi.Merge) (any, error) {
	return t.PlanMerge(ctx, m.Snapshot)
}

func commitMergeStep(ctx context.Context, t *hudi.Table, m hudi.Merge) (any, error) {
	return nil, t.CommitMerge(ctx, m)
}
