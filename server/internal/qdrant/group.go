package qdrant

// GroupKeys returns the distinct values at p that name the groups of a point. A point with any
// value there other than a string or an integer is in no group.
func (p Path) GroupKeys(fields map[string]any) (keys []any) {
	seen := map[any]bool{}
	for _, value := range p.collect(nil, fields) {
		switch value.(type) {
		case string, int64, uint64:
		default:
			return nil
		}
		if !seen[value] {
			seen[value], keys = true, append(keys, value)
		}
	}
	return keys
}

// collect appends the values at p within v, with a list at the end opened by one level.
func (p Path) collect(found []any, v any) []any {
	list, isList := v.([]any)
	switch {
	case len(p) == 0 && isList:
		return append(found, list...)
	case len(p) == 0:
		return append(found, v)
	case p[0].index == byName:
		object, _ := v.(map[string]any)
		if member, ok := object[p[0].name]; ok {
			return p[1:].collect(found, member)
		}
	default:
		for _, element := range p[0].elements(list) {
			found = p[1:].collect(found, element)
		}
	}
	return found
}
