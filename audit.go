package segivf

import (
	"time"

	"github.com/segivf/segivf/audit"
	"github.com/segivf/segivf/reader"
)

// AuditStats is the recall that searches have had, as [Options.Audit] measures it. It is zero until the first audit.
type AuditStats struct {
	Queries int           `json:"queries"` // the latest audits, up to 500, that the figure rests on
	Recall  float64       `json:"recall"`  // the mean share of an Exact search's hits that were found
	Low     float64       `json:"low"`     // with High, its 95% confidence interval
	High    float64       `json:"high"`
	Time    time.Duration `json:"time_ns"` // that all audits of the index have taken
}

// auditBudget is the share of one core that the audits of all indexes take.
var auditBudget = audit.NewBudget(0.02)

// offer lets the audit sample a search. A later page is not meant to hold the best hits, so it has no recall.
func (v view) offer(r reader.Reader, q *Query, found []reader.Hit) {
	if v.audit != nil && !q.Exact && q.Offset == 0 && q.Vector != nil && q.onlyVector() {
		asked := reader.Query{Vector: q.Vector, Column: q.Column, K: q.K, Filter: q.Filter.f, Threshold: q.Threshold}
		v.audit.Offer(r, asked, found)
	}
}
