package examples

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	checks  = regexp.MustCompile(`(?m)^\s*check\(err\)$`)
)

// The examples below are the manual's Go, word for word, with check(err) between the lines.
func TestEveryGoBlockIsAnExample(t *testing.T) {
	words := func(text string) string { return " " + strings.Join(strings.Fields(text), " ") + " " }
	source := append(must(os.ReadFile("manual_test.go")), must(os.ReadFile("text_test.go"))...)
	source = append(source, must(os.ReadFile("bucket_test.go"))...)
	examples := words(checks.ReplaceAllString(string(source), ""))
	found := 0
	for page, text := range pages() {
		if strings.HasPrefix(page, "docs/lake") { // another module's, which test/interop/lake runs
			continue
		}
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			found++
			if !strings.Contains(examples, words(block[1])) {
				t.Errorf("no example runs this block of %s:\n%s", page, block[1])
			}
		}
	}
	if found == 0 {
		t.Error("found no blocks")
	}
}

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// inScratch runs a block in an empty working directory.
func inScratch(block func(dir string) error) {
	home, scratch := must(os.Getwd()), must(os.MkdirTemp("", "segivf"))
	check(os.Chdir(scratch))
	defer func() { check(os.Chdir(home)); check(os.RemoveAll(scratch)) }()
	check(block("index"))
}

// withIndex runs a block on an empty index of two dimensions.
func withIndex(block func(ix *segivf.Index) error) {
	inScratch(func(dir string) error {
		ix := must(segivf.Open(dir, segivf.Options{Dim: 2}))
		check(block(ix))
		return ix.Close()
	})
}

func ones(dim int) []float32 { return slices.Repeat([]float32{1}, dim) }

func film(id string, year int) segivf.Doc {
	return segivf.Doc{ID: id, Vector: ones(2), Fields: map[string]any{"lang": "en", "year": year}}
}

func list(ix *segivf.Index) {
	check(ix.Refresh(ctx))
	for doc, err := range ix.Scroll(ctx, segivf.Scroll{WithFields: true}) {
		check(err)
		fmt.Println(doc.ID, doc.Fields)
	}
	fmt.Printf("checkpoint %s\n", ix.Checkpoint())
}

func Example_readme() {
	v, q := make([]float32, 768), make([]float32, 768)
	v[0], q[0] = 1, 2
	inScratch(func(string) error {
		ix, err := segivf.Open("docs.index", segivf.Options{Dim: 768, Metric: segivf.Cosine})
		if err != nil {
			return err
		}
		defer ix.Close()
		err = ix.Upsert(ctx, segivf.Doc{ID: "a", Vector: v, Fields: map[string]any{"lang": "en"}})
		check(err)
		err = ix.Commit(ctx) // visible and durable
		check(err)
		hits, err := ix.Search(ctx, segivf.Query{Vector: q, K: 10, Filter: segivf.Eq("lang", "en")})
		check(err)
		fmt.Println(hits[0].ID, hits[0].Score)
		return nil
	})
	// Output: a 1
}

func Example_structs() {
	v, q := ones(2), ones(2)
	withIndex(func(ix *segivf.Index) error {
		type Article struct {
			ID     int64     `segivf:"id"`
			Vector []float32 `segivf:"vector"`
			Score  float32   `segivf:"score"`
			Title  string    `json:"title"`
		}
		docs, err := segivf.Docs(Article{ID: 7, Vector: v, Title: "Reset by peer"})
		check(err)
		err = ix.Upsert(ctx, docs...)
		check(err)
		err = ix.Refresh(ctx)
		check(err)
		hits, err := ix.Search(ctx, segivf.Query{Vector: q, K: 10, OnlyFields: []string{"title"}})
		check(err)
		var best Article
		err = hits[0].Decode(&best)
		fmt.Printf("%d %.2f %s", best.ID, best.Score, best.Title)
		return err
	})
	// Output: 7 1.00 Reset by peer
}

func Example_opening() {
	inScratch(func(dir string) error {
		ix, err := segivf.Open(dir, segivf.Options{Dim: 768, Metric: segivf.Cosine}) // creates, or checks and opens
		check(err)
		err = ix.Close()
		check(err)
		ix, err = segivf.Open(dir, segivf.Options{}) // opens with the stored choices
		check(err)
		following := segivf.Options{ReadOnly: true, RefreshInterval: time.Second}
		follower, err := segivf.Open(dir, following) // follows the writer
		check(err)
		fmt.Println(ix.Columns()[""].Dim, follower.Columns()[""].Metric)
		check(follower.Close())
		return ix.Close()
	})
	// Output: 768 cosine
}

func Example_columns() {
	v, q := ones(384), ones(384)
	inScratch(func(dir string) error {
		ix, err := segivf.Open(dir, segivf.Options{Columns: map[string]segivf.Column{
			"text":  {Dim: 384},
			"image": {Dim: 512, Metric: segivf.L2},
		}})
		check(err)
		err = ix.Upsert(ctx, segivf.Doc{ID: "a", Vectors: map[string][]float32{"text": v}})
		check(err)
		err = ix.Refresh(ctx)
		check(err)
		hits, err := ix.Search(ctx, segivf.Query{Column: "text", Vector: q, K: 10})
		check(err)
		fmt.Printf("%s %.2f\n", hits[0].ID, hits[0].Score)

		err = ix.AddColumn(ctx, "audio", segivf.Column{Dim: 128})
		check(err)
		err = ix.DropColumn(ctx, "image")
		check(err)
		err = ix.Commit(ctx)
		check(err)
		fmt.Println(slices.Sorted(maps.Keys(ix.Columns())))
		return ix.Close()
	})
	// Output:
	// a 1.00
	// [audio text]
}

func Example_examples() {
	v := []float32{0, 1}
	withIndex(func(ix *segivf.Index) error {
		check(ix.Upsert(ctx, film("a", 2021), film("c", 1979), segivf.Doc{ID: "b", Vector: v}))
		check(ix.Refresh(ctx))
		like := &segivf.Examples{Positive: []segivf.Example{{ID: "a"}}, Negative: []segivf.Example{{Vector: v}}}
		hits, err := ix.Search(ctx, segivf.Query{Examples: like, K: 10})
		check(err)
		fmt.Println(len(hits), hits[0].ID)
		return nil
	})
	// Output: 2 c
}

func Example_batch() {
	docs, offset := []segivf.Doc{film("a", 2021), film("b", 1979)}, []byte("2")
	withIndex(func(ix *segivf.Index) (err error) {
		var b segivf.Batch
		b.Upsert(docs...)
		b.DeleteWhere(segivf.Lt("year", 2000))
		b.Edit("a", func(fields map[string]any) error { fields["seen"] = true; return nil })
		b.SetCheckpoint(offset)
		err = ix.Write(ctx, &b)
		list(ix)
		return err
	})
	// Output:
	// a map[lang:en seen:true year:2021]
	// checkpoint 2
}

func Example_filters() {
	v, q := []float32{1, 0}, []float32{1, 0}
	withIndex(func(ix *segivf.Index) error {
		check(ix.Upsert(ctx, film("b", 1979)))
		err := ix.Upsert(ctx, segivf.Doc{ID: "a", Vector: v, Fields: map[string]any{"lang": "en", "year": 2021}})
		check(err)
		err = ix.Refresh(ctx)
		check(err)

		f := segivf.And(segivf.Eq("lang", "en"), segivf.Gte("year", 2020))
		hits, err := ix.Search(ctx, segivf.Query{Vector: q, K: 10, Filter: f})
		check(err)

		f, err = segivf.ParseFilter("lang = 'en' and year >= 2020") // the same filter
		check(err)
		count, err := ix.Count(ctx, f)
		check(err)
		fmt.Println(len(hits), hits[0].ID, count)

		newest := segivf.Order{Path: "year", Descending: true}
		for doc, err := range ix.ScrollBy(ctx, newest, segivf.Scroll{Filter: f}) {
			fmt.Println(doc.ID, doc.Value, err)
		}
		languages, err := ix.Facet(ctx, segivf.Facet{Path: "lang", Filter: f, Limit: 10})
		fmt.Println(languages)
		return err
	})
	// Output:
	// 1 a 1
	// a 2021 <nil>
	// [{en 1}]
}

type message struct {
	Offset []byte
	Docs   []segivf.Doc
}

type messages []message

func (all messages) After(offset []byte) iter.Seq[message] {
	return slices.Values(all[1+slices.IndexFunc(all, func(m message) bool { return slices.Equal(m.Offset, offset) }):])
}

func Example_resuming() {
	resume := func(ix *segivf.Index, queue messages) error {
		for message := range queue.After(ix.Checkpoint()) {
			var b segivf.Batch
			b.Upsert(message.Docs...)
			b.SetCheckpoint(message.Offset)
			if err := ix.Write(ctx, &b); err != nil {
				return err
			}
			// Commit as often as the work that a crash repeats is worth.
		}
		return nil
	}
	queue := messages{{[]byte("1"), []segivf.Doc{film("a", 1979)}}, {[]byte("2"), []segivf.Doc{film("b", 2021)}}}
	withIndex(func(ix *segivf.Index) error {
		check(resume(ix, queue[:1]))
		check(ix.Delete(ctx, "a")) // which a repeat of the first message would bring back
		check(ix.Commit(ctx))
		check(resume(ix, queue))
		list(ix)
		return nil
	})
	// Output:
	// b map[lang:en year:2021]
	// checkpoint 2
}
