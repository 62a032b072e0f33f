package vecfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// parseNumber reads a number as programs and spreadsheets write it.
func parseNumber(text string) (float64, error) {
	v, err := strconv.ParseFloat(text, 64)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return v, err
	}
	text = strings.Replace(strings.TrimSpace(text), "−", "-", 1)
	if inner, ok := strings.CutPrefix(text, "np."); ok { // np.float32(0.1)
		if _, inner, ok = strings.Cut(inner, "("); ok {
			text = strings.TrimSuffix(inner, ")")
		}
	}
	if !strings.HasSuffix(text, ",") {
		text = strings.Replace(text, ",", ".", 1)
	}
	return strconv.ParseFloat(text, 64)
}

func isNumber(text string) bool {
	_, err := parseNumber(text)
	return !errors.Is(err, strconv.ErrSyntax)
}

func isInteger(text string) bool {
	_, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return err == nil
}

// appendNumber adds a coordinate. Text goes through float64, so that it rounds
// as the same value does from a binary file of doubles.
func appendNumber(vector []float32, text string) ([]float32, error) {
	switch v, err := parseNumber(text); {
	case errors.Is(err, strconv.ErrRange) || overflows(v):
		return vector, tooLarge(len(vector), quote(text))
	case err == nil:
		return append(vector, float32(v)), nil
	case text == "...":
		return vector, fmt.Errorf(`position %d: found "...": numpy shortened this vector when it printed it, `+
			"so its values are lost; export it again with tolist()", len(vector))
	case strings.TrimSpace(text) == "":
		return vector, fmt.Errorf("position %d: expected a number, found nothing", len(vector))
	}
	return vector, fmt.Errorf("position %d: expected a number, found %s", len(vector), quote(text))
}

var (
	listStart   = regexp.MustCompile(`^\s*(?:[A-Za-z_.]+\(\s*\[|[\[{(])`)
	numbersList = regexp.MustCompile(listStart.String() + `[\[\s]*(?:np\.\w+\()?(?:[-+−]?\.?\d|(?i:-?inf|nan)\b)`)
)

// appendList adds the numbers of a vector printed by Python, numpy, Postgres
// or JSON.
func appendList(vector []float32, text string) (_ []float32, err error) {
	text = strings.TrimSpace(text)
	if start := listStart.FindString(text[:min(len(text), 32)]); start != "" {
		closer := map[byte]string{'[': "]", '{': "}", '(': ")"}[start[len(start)-1]]
		end := strings.LastIndex(text, closer)
		if end < 0 {
			return vector, fmt.Errorf("the list %s has no closing %s; if it holds the separator, it must be in quotes", quote(text), closer)
		}
		if rest := text[end+1:]; rest != "" && !strings.HasSuffix(rest, ")") {
			return vector, fmt.Errorf("expected nothing after the list, found %s", quote(rest))
		}
		text = strings.TrimSpace(text[len(start):end])
		if strings.HasPrefix(text, "[") {
			if strings.Count(text, "[") > 1 || !strings.HasSuffix(text, "]") {
				return vector, errors.New("expected a list of numbers, found a list of lists")
			}
			text = text[1 : len(text)-1] // the shape (1, d)
		}
	}
	items := strings.FieldsSeq(text)
	if strings.Contains(text, ",") {
		items = strings.SplitSeq(text, ",")
	}
	for item := range items {
		if vector, err = appendNumber(vector, strings.TrimSpace(item)); err != nil {
			return vector, err
		}
	}
	return vector, nil
}

// fieldNumber returns a number as the narrowest of int64, uint64 and float64
// that holds it exactly.
func fieldNumber(text string) (any, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n, nil
	}
	return parseNumber(text)
}
