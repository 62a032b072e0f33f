package table

// Nearest returns the pointer that serves a retained snapshot: that of its
// nearest ancestor, itself included. The pointers must be of one index.
//
// Expiry cuts the chain of parents. Only past the cut does time decide, and
// then the newest pointer from before it serves. A wrong guess there costs
// time alone, since a search compares files and trusts no ancestry.
func (h History) Nearest(snapshot string, pointers []Pointer) (Pointer, bool) {
	bySnapshot := make(map[string]Pointer, len(pointers))
	for _, p := range pointers {
		bySnapshot[p.Snapshot] = p
	}
	oldest := h.Retained[snapshot]
	// The bound ends the walk if damaged metadata makes a cycle.
	for range len(h.Retained) + 1 {
		if p, ok := bySnapshot[snapshot]; ok {
			return p, true
		}
		s, ok := h.Retained[snapshot]
		if !ok {
			break
		}
		oldest, snapshot = s, s.Parent
	}
	var best Pointer
	found := false
	for _, p := range pointers {
		if p.Time.Before(oldest.Time) && (!found || p.Time.After(best.Time)) {
			best, found = p, true
		}
	}
	return best, found
}

// Needed returns the pointers that serve some retained snapshot. They must be of one index.
func (h History) Needed(pointers []Pointer) []Pointer {
	// The pointer of an expired snapshot can serve only where a chain is cut.
	pastCut := map[string]bool{}
	for _, s := range h.Retained {
		if _, ok := h.Retained[s.Parent]; !ok {
			if p, ok := h.Nearest(s.ID, pointers); ok {
				pastCut[p.Snapshot] = true
			}
		}
	}
	var needed []Pointer
	for _, p := range pointers {
		if _, retained := h.Retained[p.Snapshot]; retained || pastCut[p.Snapshot] {
			needed = append(needed, p)
		}
	}
	return needed
}
