package parquetfile

import "fmt"

// Values reads a column of any type. It is not safe for concurrent use.
type Values struct {
	root    *node
	convert func(*Column, []byte) any
	read    int // the values of this row
}

// A node assembles a part of a column from the scalars under it.
type node struct {
	*Column
	children []*node
	cursors  []*cursor
}

// Values reads a column that lies in no list or map. convert makes the value of
// each scalar that isn't null, as [Type.Decode] does, and must not keep the bytes.
func (f *File) Values(c *Column, s Scan, convert func(*Column, []byte) any) *Values {
	return &Values{root: f.node(c, s), convert: convert}
}

func (f *File) node(c *Column, s Scan) *node {
	n := &node{Column: c}
	if c.leaf != nil {
		n.cursors = []*cursor{f.cursor(c, s)}
	}
	for _, part := range c.Children {
		child := f.node(part, s)
		n.children, n.cursors = append(n.children, child), append(n.cursors, child.cursors...)
	}
	return n
}

// Read returns the value of one of the scan's rows. Rows must be read in order.
func (v *Values) Read(row int64) (_ any, err error) {
	defer survive(&err)
	for _, c := range v.root.cursors {
		if err := c.seek(row); err != nil {
			return nil, err
		}
	}
	v.read = 0
	return v.value(v.root)
}

func (v *Values) value(n *node) (any, error) {
	v.read++
	if v.read > MaxValues {
		return nil, errTooLong
	}
	if len(n.cursors) == 0 {
		return nil, nil
	}
	lead := n.cursors[0]
	switch level, err := lead.level(); {
	case err != nil:
		return nil, err
	case level < n.present:
		return nil, n.skip()
	case n.leaf != nil:
		value := v.convert(n.Column, lead.scalar())
		lead.advance(1, 1)
		return value, nil
	case n.Kind == Struct:
		return v.object(n)
	case level > n.present:
		return v.entries(n)
	case n.Kind == Map:
		return map[string]any{}, n.skip()
	}
	return []any{}, n.skip()
}

// skip passes the entry that each scalar has for a null or empty node.
func (n *node) skip() error {
	for _, c := range n.cursors {
		if _, err := c.level(); err != nil {
			return err
		}
		c.advance(1, 0)
	}
	return nil
}

func (v *Values) object(n *node) (any, error) {
	object := make(map[string]any, len(n.children))
	for _, child := range n.children {
		value, err := v.value(child)
		if err != nil {
			return nil, err
		}
		object[child.Name] = value
	}
	return object, nil
}

// entries reads a list or a map that isn't empty.
func (v *Values) entries(n *node) (_ any, err error) {
	var items []any
	for depth := n.Depth + 1; depth > n.Depth && err == nil; depth, err = n.cursors[0].repeats() {
		for _, child := range n.children {
			item, err := v.value(child)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	if n.Kind == List {
		return items, err
	}
	object := make(map[string]any, len(items)/2)
	for ; len(items) > 0; items = items[2:] {
		object[fmt.Sprint(items[0])] = items[1]
	}
	return object, err
}

// Close releases the buffers.
func (v *Values) Close() {
	for _, c := range v.root.cursors {
		c.close()
	}
}
