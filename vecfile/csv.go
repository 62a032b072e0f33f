package vecfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
)

// openCSV reads CSV and TSV alike, since the name often lies about the separator.
func openCSV(s *source, text *textReader, sample []byte) (decoder, error) {
	if isDump(sample) || s.looksLikeCopy(sample) {
		return openCopy(s, text, sample)
	}
	cut := split
	if s.hasText() {
		cut = s.splitText
	}
	separator, records := cut(sample)
	in := newCSVReader(text, separator)
	in.LazyQuotes = separator == '\t' // quotes mean nothing in many TSV files
	in.ReuseRecord = true
	t := newTable(s, separator)
	t.next = func() (record, error) {
		for {
			text.startRow()
			r, err := readRecord(in)
			parse, isParse := errors.AsType[*csv.ParseError](err)
			if !isParse {
				r.cells, t.spare = append(t.spare[:0], r.cells...), nil
				return r, err
			}
			if parse.Line >= t.firstLine { // and so not a title
				return record{line: parse.StartLine},
					fmt.Errorf("%w; a cell that holds quotes must be in quotes, with its own doubled", parse.Err)
			}
		}
	}
	return t.read, t.learn(s, records)
}

func newCSVReader(in io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(in)
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

func readRecord(in *csv.Reader) (record, error) {
	cells, err := in.Read()
	if err != nil {
		return record{}, err
	}
	line, _ := in.FieldPos(0)
	return record{line, cells}, nil
}

// recordsOf returns the first records of a sample that aren't blank.
func recordsOf(sample []byte, separator rune) (records []record) {
	in := newCSVReader(bytes.NewReader(sample), separator)
	in.LazyQuotes = true
	for len(records) < sampleRows {
		r, err := readRecord(in)
		if err != nil {
			break
		}
		if width(r.cells) > 0 {
			records = append(records, r)
		}
	}
	return records
}

// split cuts the sample into records at the separator that frees most numbers.
func split(sample []byte) (separator rune, best []record) {
	most := -1
	for _, candidate := range ";\t|, " {
		records, score := recordsOf(sample, candidate), 0
		for _, r := range records {
			score += r.numbers()
			// A header decides, but a title may hold the word "vector" between spaces.
			if candidate != ' ' && len(r.cells) > 1 && slices.ContainsFunc(r.cells, isUsualName) {
				score += sampleBytes
			}
		}
		if score > most {
			separator, best, most = candidate, records, score
		}
	}
	return separator, best
}
