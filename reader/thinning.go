package reader

// thinWeight narrows a cell's spread for each halving of its slots by a filter, since fewer rows reach less far.
const thinWeight = 0.07

// scatter is how far the matches of a table's cells have strayed from their share of the slots.
type scatter struct {
	counted int     // cells
	squares float32 // the sum of their squared differences, each over the variance that chance would give it
}

// Masking a cell costs a trip to memory, and most cells that are measured are never scanned. So where a filter takes
// no notice of the vectors, a table stops counting their matches and goes by their share.
const (
	evenCells    = 16  // the fewest cells from which to judge that
	evenVariance = 1.8 // the most that their variance may be, over that of chance
	evenMatches  = 2   // a cell that should have fewer is counted all the same, since it may well have none
)

func (sc *scatter) isEven() bool {
	return sc.counted >= evenCells && sc.squares < evenVariance*float32(sc.counted)
}

// withMatches drops the cells that have no match, and sets s.scores to the factors that narrow the others' spreads.
func (s *search) withMatches(t *table, cells []uint32) []uint32 {
	kept := cells[:0]
	s.scores = resize(s.scores, len(cells))
	if p := &s.parts[t.first]; p.next < 0 && p.mask == nil {
		for _, cell := range cells {
			if p.Cells[cell].Slots > 0 {
				s.scores[len(kept)], kept = 1, append(kept, cell)
			}
		}
		return kept
	}
	if s.remote() {
		s.fetchMasks(t, cells)
	}
	even := t.isEven()
	for at := t.first; at >= 0 && !even; at = s.parts[at].next {
		if mask := s.parts[at].mask; mask != nil {
			mask.Expect(cells)
		}
	}
	for _, cell := range cells {
		slots, matching := s.expectedMatches(t, cell)
		if !even || matching < evenMatches {
			matching = s.countMatches(t, cell, slots, matching)
		}
		if matching > 0 {
			s.scores[len(kept)] = 1 + thinWeight*(log2(slots)-log2(matching))
			kept = append(kept, cell)
		}
	}
	return kept
}

// expectedMatches returns the slots of a cell in all of a table's parts, and how many would match by chance.
func (s *search) expectedMatches(t *table, cell uint32) (slots, matching float32) {
	for at := t.first; at >= 0; at = s.parts[at].next {
		p := &s.parts[at]
		own, share := float32(p.Cells[cell].Slots), float32(1)
		if p.mask != nil {
			share = float32(p.match.Count) / float32(p.member.Rows())
		}
		slots, matching = slots+own, matching+float32(own*share)
	}
	return slots, matching
}

// countMatches returns how many do match, and notes the difference.
func (s *search) countMatches(t *table, cell uint32, slots, expected float32) float32 {
	var matching float32
	for at := t.first; at >= 0; at = s.parts[at].next {
		p := &s.parts[at]
		matching += float32(p.matchingSlots(&p.Cells[cell]))
	}
	if expected > 0 && expected < slots {
		t.counted++
		t.squares += (matching - expected) * (matching - expected) / (expected * (1 - expected/slots))
	}
	return matching
}
