package service

import (
	"cmp"
	"slices"
	"strings"

	"github.com/segivf/segivf"
)

// admitSearches applies strict mode to searches whose values have been checked.
func (c *Call) admitSearches(requests []Search) error {
	m := c.settings.strictMode()
	if m == nil {
		return nil
	}
	if len(requests) > 1 && exceeds(len(requests), m.SearchBatch) {
		return strictly("search batch size", len(requests), m.SearchBatch)
	}
	tokens := 0
	err := Searches.Each(len(requests), func(i int) error {
		return cmp.Or(c.allowGroups(&requests[i]), requests[i].Walk(func(s *Stage) error {
			conditions, err := c.allowStage(s)
			tokens += conditions + c.vectorsOf(s)
			return err
		}))
	})
	if err := cmp.Or(m.allows(c.Asked), err); err != nil {
		return err
	}
	return c.folder.reads.take("Read", tokens, m.ReadRate)
}

func (c *Call) allowGroups(s *Search) error {
	if s.GroupBy == nil {
		return nil
	}
	const help = "Help: Create an index supporting `match` for this key."
	m, index := c.settings.Strict, c.settings.Indexes[s.GroupBy.String()]
	switch matching := []IndexUse{KeywordIndex, UUIDIndex, LookupIndex, BoolIndex}; {
	case !forbids(m.UnindexedReads) || slices.ContainsFunc(matching, index.serves):
		return strictly("limit", product(s.Limit, s.GroupSize), m.QueryLimit)
	case index.Type == "":
		return Invalid.Errorf("Index required but not found for \"%.200s\". %s", s.GroupBy, help)
	}
	kind := strings.ToUpper(index.Type[:1]) + index.Type[1:]
	return Invalid.Errorf("Index of type %q found for \"%.200s\". %s", kind, s.GroupBy, help)
}

// allowStage also counts the conditions of the stage's filters.
func (c *Call) allowStage(s *Stage) (conditions int, err error) {
	m := c.settings.Strict
	conditions, err = c.allowFilter(s.Filter, m.UnindexedReads)
	if s.IDF != nil && err == nil {
		var more int
		more, err = c.allowFilter(s.IDF.Corpus, m.UnindexedReads)
		conditions += more
	}
	if formula, ok := s.Query.(Formula); ok && forbids(m.UnindexedReads) {
		err = cmp.Or(err, formula.Expression.Walk(c.allowExpression))
	}
	if forbids(m.AllowExact) {
		err = cmp.Or(err, m.allows(Asked{Exact: s.Exact}), c.allowWithoutGraph(s))
	}
	return conditions, cmp.Or(strictly("limit", s.Limit, m.QueryLimit), strictly("hnsw_ef", s.Target.EF, m.EF),
		strictly("oversampling", s.Oversampling, m.Oversampling), err)
}

// allowExpression refuses an operation of a formula that reads a field with no index.
func (c *Call) allowExpression(x *Expression) (err error) {
	const within = "formula expression"
	uses := map[Op][]IndexUse{
		OpVariable: {LookupIndex, RangeIndex, FloatIndex}, OpDatetimeKey: {DatetimeIndex}, OpGeoDistance: {GeoIndex},
	}[x.Op]
	// What is not a key is a score, or an error that the formula reports.
	if v, flaw := parseVariable(x.Text); flaw == nil && v.key != nil {
		err = c.needIndex(v.key, within, uses...)
	}
	if x.Op == OpCondition {
		_, err = c.allowFilter(x.Condition, c.settings.Strict.UnindexedReads)
	}
	return err
}

// allowWithoutGraph keeps to what hnsw_config.m = 0 means beside search_allow_exact = false: that clients may search
// the vector only within a tenant. segivf could search it all as quickly, but an owner may count on the refusal.
func (c *Call) allowWithoutGraph(s *Stage) error {
	if s.Query == nil || len(s.Query.examples()) == 0 || len(s.Prefetch) > 0 || c.columns[s.Using].Dim == 0 {
		return nil
	}
	setting := func(name string) any {
		own, _ := c.settings.Vectors[s.Using]["hnsw_config"].(map[string]any)
		shared, _ := c.settings.Tuning["hnsw_config"].(map[string]any)
		return cmp.Or(own[name], shared[name])
	}
	if setting("m") != int64(0) {
		return nil
	}
	const refusal = "Request is forbidden on '%.255s' because "
	ofTenant := func(t Test) bool { return t.Key != nil && c.settings.Indexes[t.Key.String()].IsTenant() }
	switch links, _ := setting("payload_m").(int64); {
	case !slices.ContainsFunc(tests(s.Filter), ofTenant):
		const why = "global vector indexing is disabled (hnsw_config.m = 0). Help: Use tenant-specific filter, " +
			"enable global vector indexing or enable strict mode `search_allow_exact` option"
		return Invalid.Errorf(refusal+why, s.Using)
	case links == 0:
		return Invalid.Errorf(refusal+"hnsw_config has m = 0 and no payload_m, in strict mode", s.Using)
	}
	return nil
}

// vectorsOf counts the vectors that a stage searches with, and the points that it reads for them. It is at least 1.
func (c *Call) vectorsOf(s *Stage) (n int) {
	if s.Query == nil || c.settings.Strict.ReadRate == nil {
		return 1
	}
	for _, e := range s.Query.examples() {
		if e.ID != "" {
			n++
			if s.LookupFrom == nil && c.columns[s.Using].Kind == segivf.MultivectorColumn {
				e.Vector, _ = c.storedVector(e.ID, s.Using) // the search reports a failure
			}
		}
		n += max(len(e.Vector.Multi), 1)
	}
	return max(n, 1)
}
