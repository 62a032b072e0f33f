package remote

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
)

// sealed makes a commit's object as docs/formats/bucket.md says.
func sealed(version byte, meta, body string) []byte {
	data := le.AppendUint32(append([]byte("SEGIVFCO"), version, 0, 0, 0), uint32(len(meta)))
	data = append(data, meta+body...)
	return le.AppendUint64(data, xxhash.Sum64(data))
}

const baseMeta = `{"number":7,"writer":"00000000000000ab","base":7,"closed":true,` +
	`"manifest":"00000000000000000003-0000000000000001.manifest","log":"0000000000000002.log","files":{` +
	`"00000000000000000003-0000000000000001.manifest":{"size":8,"time":10},` +
	`"0000000000000002.log":{"size":3,"time":11},"0000000000000003.seg":{"term":1,"size":99,"time":9}},` +
	`"retired":{"1-0000000000000004.seg":12}}`

func TestTheDocumentedBytes(t *testing.T) {
	base := sealed(1, baseMeta, "manifestlog")
	recordMeta := `{"number":8,"writer":"00000000000000ab","base":7,"previous":"%016x"}`
	record := sealed(1, fmt.Sprintf(recordMeta, le.Uint64(base[len(base)-8:])), "+record")
	var s state
	for i, data := range [][]byte{base, record} {
		c, err := decode("url", uint64(7+i), data)
		if err != nil {
			t.Fatal(err)
		}
		if c.Number != c.Base && c.Previous != s.sum {
			t.Errorf("the record follows %v, and not %v", c.Previous, s.sum)
		}
		if again := c.encode(); !bytes.Equal(again, data) {
			t.Errorf("it is written as %q", again)
		}
		s = s.after(c)
	}
	if string(s.manifest) != "manifest" || string(s.log) != "log+record" || !s.objects()["1-0000000000000003.seg"] {
		t.Errorf("the state is %+v", s)
	}
	if name := numberName(7); name != "9999999999999992" || numberOf(name) != 7 {
		t.Errorf("commit 7 is called %s", name)
	}
}

func TestWrongCommitsAreRefused(t *testing.T) {
	for from, to := range map[string]string{
		`"number":7`: `"number":8`, `"base":7`: `"base":8`, `"size":8`: `"size":12`, `"size":99`: `"size":-1`,
		`"term":1,`: ``, `0000000000000003.seg`: `../3.seg`, `"closed":true`: `"closed":7`,
	} {
		data := sealed(1, strings.Replace(baseMeta, from, to, 1), "manifestlog")
		if _, err := decode("url", 7, data); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("with %s: %v", to, err)
		}
	}
	whole := sealed(1, baseMeta, "manifestlog")
	for size := range len(whole) {
		if _, err := decode("url", 7, whole[:size]); !errors.Is(err, errs.ErrCorrupt) {
			t.Fatalf("its first %d bytes: %v", size, err)
		}
	}
	if _, err := decode("url", 7, sealed(2, "[]", "")); !strings.Contains(fmt.Sprint(err), "newer release") {
		t.Errorf("a later version: %v", err)
	}
}
