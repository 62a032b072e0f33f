package vecfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A source is an open file or a stream, and what has been learnt about it.
type source struct {
	Options
	info      Info
	warnings  []string
	keptLists bool // whether a notice says that some lists of numbers are fields

	file     io.ReaderAt // nil for a stream
	size     int64
	head     []byte    // the first bytes
	stream   io.Reader // nil for a file
	consumed int64     // bytes of text read
	closers  []func() error
}

const headSize = 512

// A format knows how to start reading one kind of file.
type format struct {
	open func(*source) (decoder, error)
	text bool // read in order, so it may be gzipped or piped
}

var formats = map[string]format{
	"fvecs":       {open: vectorsOf(vecs(float32LE))},
	"bvecs":       {open: vectorsOf(vecs(uint8s))},
	"ivecs":       {open: vectorsOf(vecs(int32LE))},
	"fbin":        {open: vectorsOf(bin(float32LE))},
	"u8bin":       {open: vectorsOf(bin(uint8s))},
	"i8bin":       {open: vectorsOf(bin(int8s))},
	"ibin":        {open: vectorsOf(bin(int32LE))},
	"lucene":      {open: vectorsOf(lucene(float32LE))},
	"lucene-int8": {open: vectorsOf(lucene(int8s))},
	"npy":         {open: vectorsOf(npy)},
	"hdf5":        {open: membersOf(hdf5Members)},
	"npz":         {open: membersOf(npzMembers)},
	"safetensors": {open: membersOf(safetensorsMembers)},
	"parquet":     {open: openParquet},
	"jsonl":       {open: openJSON, text: true},
	"csv":         {open: sampled(openCSV), text: true},
	"tsv":         {open: sampled(openCSV), text: true},
	"copy":        {open: sampled(openCopy), text: true},
	"text":        {open: sampled(openWords), text: true},
}

// extensions maps the extensions that aren't a format's own name.
var extensions = map[string]string{
	"txt": "text", "json": "jsonl", "ndjson": "jsonl", "tab": "tsv", "pq": "parquet", "h5": "hdf5",
	"sql": "copy", "pgcopy": "copy", "dump": "copy",
}

// refused explains the extensions of files that are often mistaken for ours.
var refused = map[string]string{
	"arrow": "an .arrow file is a cache; write Parquet with Dataset.to_parquet, or give the .parquet shards",
	"csr":   "a .csr file holds sparse vectors, and only dense ones can be read",
}

// Formats returns the values that Options.Format can take.
func Formats() []string { return slices.Sorted(maps.Keys(formats)) }

func openSource(path string, o Options) (*source, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &source{Options: o, info: Info{Name: path, Rows: -1}, closers: []func() error{f.Close}}
	stat, err := f.Stat()
	switch {
	case err != nil:
	case stat.IsDir():
		err = fmt.Errorf("%s: expected a file, found a directory; name the files in it", path)
	case stat.Mode().IsRegular():
		err = s.setFile(f, stat.Size())
	default:
		s.stream = f
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return s, nil
}

func (s *source) setFile(f io.ReaderAt, size int64) (err error) {
	s.file, s.size = f, size
	s.head, err = s.bytesAt(0, min(size, headSize))
	return err
}

func (s *source) close() (err error) {
	for _, c := range slices.Backward(s.closers) {
		err = errors.Join(err, c())
	}
	s.closers = nil
	return err
}

// bytesAt reads n bytes of a file, and allocates nothing unless they are there.
func (s *source) bytesAt(offset, n int64) ([]byte, error) {
	if offset < 0 || n < 0 || offset > s.size || n > s.size-offset {
		return nil, fmt.Errorf("expected %d bytes at offset %d, but the file ends at %d", n, offset, s.size)
	}
	b := make([]byte, n)
	return b, s.fill(b, offset)
}

func (s *source) fill(b []byte, offset int64) error {
	n, err := s.file.ReadAt(b, offset)
	if n == len(b) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the file shrank while it was being read")
	}
	return err
}

func (s *source) warn(format string, args ...any) {
	const most = 20
	if len(s.warnings) == most {
		format, args = "there are more notices", nil
	}
	if len(s.warnings) <= most {
		s.warnings = append(s.warnings, s.info.Name+": "+fmt.Sprintf(format, args...))
	}
}

// mismatch reports a file that may not be what its name says. Its first bytes
// give away a Git LFS pointer, a zip or an error page.
func (s *source) mismatch(format string, args ...any) error {
	if len(s.head) == 0 {
		return fmt.Errorf(format+"; the file is empty", args...)
	}
	return fmt.Errorf(format+"; the file starts with %s", append(args, quote(s.head))...)
}

func (s *source) gzipped() bool { return strings.EqualFold(filepath.Ext(s.info.Name), ".gz") }

// extension returns the last extension that means something, in lower case.
// It passes over .gz and over suffixes such as big-ann's .crop_nb_10000000.
func (s *source) extension() string {
	parts := strings.Split(strings.ToLower(filepath.Base(s.info.Name)), ".")[1:]
	for _, ext := range slices.Backward(parts) {
		if ext != "gz" && !strings.HasPrefix(ext, "crop_nb_") {
			return ext
		}
	}
	return ""
}

// chooseFormat picks the format by the option, else by the file's name.
func (s *source) chooseFormat() (string, error) {
	if s.Format != "" {
		name := strings.ToLower(s.Format)
		if other, ok := extensions[name]; ok {
			name = other
		}
		if _, ok := formats[name]; !ok {
			return "", fmt.Errorf("unknown format %q; choose from %s", s.Format, strings.Join(Formats(), ", "))
		}
		return name, nil
	}
	ext := s.extension()
	switch _, ok := formats[ext]; {
	case ok:
		return ext, nil
	case extensions[ext] != "":
		return extensions[ext], nil
	case refused[ext] != "":
		return "", errors.New(refused[ext])
	case ext == "vec" && (s.gzipped() || s.stream != nil || looksLikeWords(s.head)):
		return "text", nil
	case ext == "vec":
		return "lucene", nil
	case ext == "bin" && s.stream == nil:
		return "fbin", s.checkBareBin()
	}
	return "", s.mismatch("the name doesn't tell the format; give --format (%s)", strings.Join(Formats(), ", "))
}

func (s *source) decoder() (decoder, error) {
	if s.Dim < 0 || s.Dim > MaxDim {
		return nil, fmt.Errorf("expected a dimension from 1 to %d, found %d", MaxDim, s.Dim)
	}
	name, err := s.chooseFormat()
	if err != nil {
		return nil, err
	}
	s.info.Format = name
	f := formats[name]
	switch {
	case !f.text && s.gzipped():
		return nil, fmt.Errorf("only text can be read through gzip; decompress this %s file first", name)
	case !f.text && s.stream != nil:
		return nil, fmt.Errorf("only text can be read from a pipe; save this %s data to a file first", name)
	}
	return f.open(s)
}
