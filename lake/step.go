package lake

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/hudi"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/step"
)

func init() { step.Run = runStep }

// runStep runs one step of a build or a search for a scheduler such as Spark. The first two records of its input
// hold the request. docs/formats/lake.md lists the messages.
//
// "plan-build" and "plan-search" reply with a list of stages, which a scheduler runs without knowing what they do.
// Those keep no state, don't open the table and write only files with unique names, so they may run on any machine,
// and more than once. Only a build's last stage, "commit", runs on the driver.
//
// A scheduler that has Hudi's own reader runs "plan-merge" before it plans. If
// the reply lists slices, it copies them, and runs "commit-merge" with that reply.
func runStep(ctx context.Context, name string, in io.Reader, out io.Writer) error {
	buffered := bufio.NewWriter(out)
	r := request{pipe: step.Pipe{In: bufio.NewReader(in), Out: buffered}}
	for range 2 {
		part, err := r.pipe.Read()
		if err := cmp.Or(err, step.Decode(part.Data, &r)); err != nil {
			return fmt.Errorf("step %s: read the request: %w", name, err)
		}
	}
	if err := r.run(ctx, name); err != nil {
		return err
	}
	return buffered.Flush()
}

// message is a request or a reply that is being written.
type message map[string]any

// request has the fields of every step, and each step uses a few.
type request struct {
	pipe        step.Pipe
	Config      Config `json:"config"`
	Parallelism int    `json:"parallelism"`

	Index     IndexOptions   `json:"index"`
	Statement *statement     `json:"statement"`
	Build     *pendingBuild  `json:"build"`
	Shared    *sharedByTasks `json:"shared"`
	buildTask

	Search SearchOptions  `json:"search"`
	SQL    *sqlFilter     `json:"sql"`
	Query  search.Options `json:"query"`
	Match  segivf.Match   `json:"match"`
	// Columns are those that hits bring, and Filtered says that queries may have filters.
	Columns  []string `json:"columns"`
	Filtered bool     `json:"filtered"`
	// Lanes is how many tasks share the probes of a part.
	Lanes    int            `json:"lanes"`
	Routes   *search.Routes `json:"routes"`
	Plan     *search.Plan   `json:"plan"`
	Whole    *search.Plan   `json:"whole"`
	Report   SearchReport   `json:"report"`
	searcher *search.Searcher

	Merge  hudi.Merge `json:"merge"`
	Copy   indexCopy  `json:"copy"`
	Folder string     `json:"folder"`
}

func (r *request) run(ctx context.Context, name string) error {
	if r.Shared != nil {
		r.Shared.Files = r.Config.files()
	}
	switch {
	case name == "build-shard" && r.Shared != nil:
		return r.buildShard(ctx)
	case name == "build-region" && r.Shared != nil:
		return r.buildRegion(ctx)
	case name == "route" && r.Routes != nil:
		return eachNewBatch(r.pipe, r.route)
	case name == "reroute" && r.Routes != nil:
		return eachProbedBatch(r.pipe, r.route)
	case name == "probe":
		return r.probe(ctx)
	case name == "finish" && r.Plan != nil:
		return r.finish(ctx)
	}
	r.Config.scheduled = true
	t, err := Open(ctx, r.Config)
	if err != nil {
		return err
	}
	defer t.Close()
	reply, err := r.runOnDriver(ctx, name, t)
	if err != nil {
		return err
	}
	return r.pipe.Send(step.Address{}, reply)
}

func (r *request) runOnDriver(ctx context.Context, name string, t *Table) (any, error) {
	merging, _ := t.format.(*hudi.Table)
	switch {
	case name == "plan-build":
		return r.planBuild(ctx, t)
	case name == "commit" && r.Build != nil:
		return r.commit(ctx, t)
	case name == "plan-search":
		return r.planSearch(ctx, t)
	case name == "find-index" && r.Statement != nil:
		return t.findIndex(ctx, *r.Statement)
	case name == "drop-index" && r.Statement != nil:
		return nil, t.dropIndex(ctx, *r.Statement)
	case name == "plan-merge" && merging != nil:
		return merging.PlanMerge(ctx, r.Merge.Snapshot)
	case name == "commit-merge" && merging != nil:
		return nil, merging.CommitMerge(ctx, r.Merge)
	case name == "export-index":
		return t.exportIndex(ctx, r.Copy, r.Folder)
	case name == "plan-import":
		return t.planImport(ctx, r.Copy)
	case name == "import-index":
		return nil, t.importIndex(ctx, r.Copy, r.Folder)
	}
	return nil, fmt.Errorf("table %s has no step %q, or the request lacks what that step needs", t.info.Name, name)
}

// forTasks adds what the catalog has said about reaching S3, since tasks don't ask it.
func (c Config) forTasks(t *Table) Config {
	properties := map[string]string{}
	maps.Copy(properties, c.Properties)
	maps.Copy(properties, t.info.Files.Addressing)
	c.Properties = properties
	return c
}
