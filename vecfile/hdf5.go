package vecfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/segivf/segivf/vecfile/hdf5"
)

// hdf5Members lists the datasets, and takes the metric from ann-benchmarks' attribute.
func hdf5Members(s *source) (members []member, _ error) {
	if !bytes.HasPrefix(s.head, []byte(hdf5.Magic)) {
		return nil, s.mismatch("expected an HDF5 superblock")
	}
	f, err := hdf5.Open(s.file, s.size)
	if err != nil {
		return nil, err
	}
	switch distance := f.Attributes["distance"]; distance {
	case "angular", "cosine":
		s.info.Metric = "cosine"
	case "euclidean":
		s.info.Metric = "l2"
	case "manhattan":
		s.info.Metric = "l1"
	case "dot", "ip":
		s.info.Metric = "dot"
	case "":
	case "hamming", "jaccard":
		return nil, fmt.Errorf("this set is for %s distance, and only cosine, dot, l2 and l1 can be searched", distance)
	default:
		s.warn("the distance %s is unknown, so it doesn't choose the metric", quote(distance))
	}
	for _, d := range f.Datasets {
		m := member{name: d.Name, shape: d.Shape, element: element{d.Kind, d.Size, d.BigEndian}}
		if d.Kind == hdf5.FixedText || d.Kind == hdf5.VariableText {
			m.text = d.Text
		}
		m.place = func(a *array) error {
			values, offset, err := d.Open()
			a.offset = offset
			if values != nil {
				a.fill = func(b []byte, _ int64) error { return hdf5Advice(d, readFull(values, b)) }
			}
			return hdf5Advice(d, err)
		}
		members = append(members, m)
	}
	return members, nil
}

func hdf5Advice(d *hdf5.Dataset, err error) error {
	if unwritten, ok := errors.AsType[hdf5.UnwrittenError](err); ok && unwritten.Row > 0 {
		return fmt.Errorf("%w; --limit %d reads the rows before it", err, unwritten.Row)
	} else if errors.Is(err, hdf5.ErrUnsupported) {
		return fmt.Errorf("%w; convert it with numpy.save('a.npy', h5py.File(PATH)[%q][:])", err, d.Name)
	}
	return err
}
