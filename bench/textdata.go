package bench

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

// A passage is a document or a query of a folder in BEIR's style.
type passage struct {
	ID     string `json:"id"`
	BEIRID string `json:"_id"`
	Title  string `json:"title"`
	Text   string `json:"text"`
	Group  string `json:"group"` // of queries that are timed together
	vector []float32
}

// Texts is a folder of corpus.jsonl and queries.jsonl, which may be compressed. It may have their vectors too, in
// base.fbin and queries.fbin.
type Texts struct {
	folder          string
	corpus, queries []passage
}

// LoadTexts reads a folder.
func LoadTexts(folder string) (*Texts, error) {
	corpus, err := readPassages(folder, "corpus.jsonl", "base.fbin")
	if err != nil {
		return nil, err
	}
	queries, err := readPassages(folder, "queries.jsonl", "queries.fbin")
	return &Texts{folder, corpus, queries}, err
}

func readPassages(folder, name, vectorsName string) ([]passage, error) {
	path := filepath.Join(folder, name)
	if _, err := os.Stat(path + ".gz"); err == nil {
		path += ".gz"
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it is only read
	passages, err := decodePassages(file)
	if err != nil {
		return nil, fmt.Errorf("%s: row %d: %w", path, len(passages), err)
	}
	path = filepath.Join(folder, vectorsName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return passages, nil
	}
	vectors, err := vecfile.Load([]string{path}, vecfile.Options{})
	if err != nil {
		return nil, err
	}
	if vectors.Len() != len(passages) {
		return nil, fmt.Errorf("%s has %d vectors for %d texts", path, vectors.Len(), len(passages))
	}
	for i := range passages {
		passages[i].vector = vectors.Vector(i)
	}
	return passages, nil
}

func decodePassages(file *os.File) (passages []passage, err error) {
	var in io.Reader = file
	if strings.HasSuffix(file.Name(), ".gz") {
		in, err = gzip.NewReader(file)
		if err != nil {
			return nil, err
		}
	}
	for decoder := json.NewDecoder(in); ; {
		var p passage
		if err := decoder.Decode(&p); errors.Is(err, io.EOF) && len(passages) > 0 {
			return passages, nil
		} else if err != nil {
			return passages, err
		}
		p.ID, p.Text = cmp.Or(p.ID, p.BEIRID), strings.TrimSpace(p.Title+" "+p.Text)
		passages = append(passages, p)
	}
}

func (t *Texts) hasVectors() bool { return t.corpus[0].vector != nil && t.queries[0].vector != nil }

// judgements reads the grades in qrels.tsv or qrels/test.tsv, by query and then by document.
func (t *Texts) judgements() (map[string]map[string]float64, error) {
	path := filepath.Join(t.folder, "qrels", "test.tsv")
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(t.folder, "qrels.tsv")
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	grades := map[string]map[string]float64{}
	for i, line := range strings.Split(strings.TrimSpace(string(contents)), "\n")[1:] {
		cells := strings.Split(strings.TrimSpace(line), "\t")
		grade, err := strconv.ParseFloat(cells[len(cells)-1], 64)
		if len(cells) != 3 || err != nil {
			return nil, fmt.Errorf("%s: line %d is not a query, a document and a grade", path, i+2)
		}
		if grade > 0 && grades[cells[0]] == nil {
			grades[cells[0]] = map[string]float64{}
		}
		if grade > 0 {
			grades[cells[0]][cells[1]] = grade
		}
	}
	return grades, nil
}

// paddedID gives the rows ids that sort as they do, so that every engine has them in one order.
func paddedID(row int) string { return fmt.Sprintf("%09d", row) }

// docs returns the corpus, with the options for an index of it.
func (t *Texts) docs(language string, withVectors bool) ([]segivf.Doc, segivf.Options) {
	docs := make([]segivf.Doc, len(t.corpus))
	for row, p := range t.corpus {
		docs[row] = segivf.Doc{ID: paddedID(row), Fields: map[string]any{"text": p.Text}}
		if withVectors {
			docs[row].Vector = p.vector
		}
	}
	columns := map[string]segivf.Column{"text": {Kind: segivf.TextColumn, Language: language}}
	return docs, segivf.Options{Dim: len(docs[0].Vector), Columns: columns}
}
