package fieldindex

import (
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

var (
	anyValue    = filter.Classes(filter.ClassNull, classLong)
	containers  = filter.Classes(filter.ClassArray, filter.ClassObject)
	objects     = filter.Classes(filter.ClassObject, filter.ClassObject)
	shortString = filter.Classes(filter.ClassString, filter.ClassString)
	longString  = filter.Classes(classLong, classLong)
)

// lookup answers one condition on the values at a path.
type lookup struct {
	*selection
	node       *filter.Node
	candidates bitset.Set
	sure       bitset.Set // rows that meet the condition
	unsure     bitset.Set // rows that may; nil until there are some
	reached    bitset.Set // rows with any value at the path; nil unless the others meet the condition
	byIndex    bool       // the path picks elements by their index, which terms don't record
	target     []byte
}

// lookUp narrows set by a condition on the values at a path.
func (s *selection) lookUp(n *filter.Node, set bitset.Set) {
	l := lookup{selection: s, node: n, candidates: set, target: make([]byte, 0, 64)}
	l.byIndex = picksElements(n.Steps)
	metByAbsence := n.Op == filter.OpCount && n.AllowsCount(0)
	if metByAbsence && l.byIndex || n.Op == filter.OpExcept && n.ComparesTimes() {
		s.verify(n, set)
		return
	}
	l.sure = s.empty()
	if metByAbsence {
		l.reached = s.empty()
	}
	s.index.resolve(make([]byte, 0, maxShape), n.Steps, true, l.collect, l.collectUnindexed)
	if metByAbsence {
		for i, word := range l.reached {
			if l.unsure != nil {
				word |= l.unsure[i]
			}
			l.sure[i] |= ^word
		}
		s.release(l.reached)
	}
	if l.unsure != nil {
		intersect(l.unsure, set)
		subtract(l.unsure, l.sure)
		s.verify(n, l.unsure)
		for i, word := range l.unsure {
			l.sure[i] |= word
		}
		s.release(l.unsure)
	}
	intersect(set, l.sure)
	s.release(l.sure)
}

func (l *lookup) doubtful() bitset.Set {
	if l.unsure == nil {
		l.unsure = l.empty()
	}
	return l.unsure
}

// passing returns the set for the rows that have a value that passes.
func (l *lookup) passing() bitset.Set {
	if l.byIndex {
		return l.doubtful()
	}
	return l.sure
}

func picksElements(steps []filter.Step) bool {
	return slices.ContainsFunc(steps, func(step filter.Step) bool { return step.Kind == filter.Element })
}

// resolve calls found for each shape that steps reach from shape, and tooLong for each from which they lead to values
// that have no terms. arrays says whether an array that lies at a shape counts as a value, which it doesn't once a
// step has opened it.
func (x *index) resolve(
	shape []byte, steps []filter.Step, arrays bool, found func(shape []byte, arrays bool), tooLong func(shape []byte),
) {
	if len(steps) == 0 {
		found(shape, arrays)
		return
	}
	step, next := steps[0], steps[1:]
	if step.Kind == filter.Spread || step.Kind == filter.Flatten {
		x.resolve(shape, next, false, found, tooLong)
	}
	if step.Kind == filter.Flatten {
		next = steps
	}
	var inner []byte
	var fits bool
	if step.Kind == filter.Member {
		inner, fits = appendName(shape, step.Name)
	} else {
		inner, fits = appendEach(shape)
	}
	if !fits {
		tooLong(shape)
	} else if x.hasPrefix(inner) {
		x.resolve(inner, next, true, found, tooLong)
	}
}

// collectUnindexed finds the rows that may have values below shape.
func (l *lookup) collectUnindexed(shape []byte) {
	if len(shape) == 0 {
		fill(l.doubtful())
	} else {
		l.add(l.doubtful, shape, containers)
	}
}

// collect finds the rows whose value at shape passes.
func (l *lookup) collect(shape []byte, arrays bool) {
	switch n := l.node; n.Op {
	case filter.OpIn:
		l.addValues(shape, n.Spans)
	case filter.OpExcept:
		all := filter.Classes(filter.ClassArray, filter.ClassString)
		if !arrays {
			all.Lo = objects.Lo
		}
		l.addValues(shape, gaps(all, n.Spans))
	case filter.OpCount:
		l.addCounts(shape)
	case filter.OpText:
		l.addText(shape)
	default:
		l.add(l.doubtful, shape, objects)
	}
}

// gaps returns the parts of all that lie outside spans.
func gaps(all filter.Span, spans []filter.Span) []filter.Span {
	parts := make([]filter.Span, 0, len(spans)+1)
	for _, span := range spans {
		if all.Lo < span.Lo {
			parts = append(parts, filter.Span{Lo: all.Lo, Hi: span.Lo})
		}
		all.Lo = max(all.Lo, span.Hi)
	}
	return append(parts, all)
}

// addValues adds the rows with a key in spans, and those with a long string that may lie in one.
func (l *lookup) addValues(shape []byte, spans []filter.Span) {
	l.add(l.passing, shape, spans...)
	for _, span := range spans {
		switch single := len(span.Hi) == len(span.Lo)+1 && span.Hi == span.Lo+"\x00"; {
		case span.Hi <= shortString.Lo || span.Lo >= shortString.Hi:
		case single && len(span.Lo)-1 > maxText:
			key := string(appendHash([]byte{classLong}, []byte(span.Lo[1:])))
			l.add(l.doubtful, shape, filter.Span{Lo: key, Hi: key + "\x00"})
		case single:
		case span.Lo <= shortString.Lo && span.Hi >= shortString.Hi:
			l.add(l.passing, shape, longString)
			return
		default:
			l.add(l.doubtful, shape, longString)
			return
		}
	}
}

func (l *lookup) addCounts(shape []byte) {
	// An array's key has the body of its length's.
	ofArrays := func(key string) string { return string(key[0]-filter.ClassNumber+filter.ClassArray) + key[1:] }
	span := l.node.Spans[0]
	l.add(l.passing, shape, filter.Span{Lo: ofArrays(span.Lo), Hi: ofArrays(span.Hi)})
	if l.node.AllowsCount(1) {
		l.add(l.passing, shape, filter.Classes(filter.ClassObject, classLong))
	}
	if l.reached != nil {
		l.add(l.passing, shape, filter.Classes(filter.ClassNull, filter.ClassNull))
		l.add(func() bitset.Set { return l.reached }, shape, anyValue)
	}
}

// termsPerVerify is about how many terms can be tested in the time that one row takes.
const termsPerVerify = 3

// addText tests each distinct short string once, unless there are so many that testing the candidates is quicker.
func (l *lookup) addText(shape []byte) {
	l.add(l.doubtful, shape, longString)
	x := &l.index
	end := x.seek(l.term(shape, shortString.Hi))
	from := x.seek(l.term(shape, shortString.Lo))
	if from.term >= end.term {
		return
	}
	if atMost(l.candidates, int(end.term-from.term)/termsPerVerify) {
		x.addRows(l.doubtful(), from, end)
		return
	}
	for x.at.term < end.term && (x.at.term%checkEvery != 0 || l.ctx.Err() == nil) {
		at, passes := x.at, l.node.Text(x.term[min(len(shape)+2, len(x.term)):])
		x.next()
		if !passes {
			x.addRows(l.passing(), from, at)
			from = x.at
		}
	}
	x.addRows(l.passing(), from, x.at)
}

// term returns the term of a key at shape. It is valid until the next call.
func (l *lookup) term(shape []byte, key string) []byte {
	l.target = append(append(append(l.target[:0], shape...), shapeEnd), key...)
	return l.target
}

// add adds the rows with a key at shape in spans, which are sorted, to a set that it asks for only if there are any.
// Spans with no term between them are read as one, which lets bitmaps cover more.
func (l *lookup) add(set func() bitset.Set, shape []byte, spans ...filter.Span) {
	if len(spans) == 0 {
		return
	}
	x := &l.index
	from := x.seek(l.term(shape, spans[0].Lo))
	to := from
	flush := func() {
		if from.term < to.term {
			x.addRows(set(), from, to)
		}
	}
	for _, span := range spans {
		if start := x.advance(l.term(shape, span.Lo)); start.term > to.term {
			flush()
			from = start
		}
		to = x.advance(l.term(shape, span.Hi))
	}
	flush()
}
