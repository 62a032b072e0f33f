// Hybrid-go searches a folder of notes by their words and their meaning.
//
//	export EMBEDDINGS_URL=http://localhost:11434/v1/embeddings EMBEDDINGS_MODEL=all-minilm
//	go run ./examples/hybrid-go sync FOLDER
//	go run ./examples/hybrid-go -where "file like 'work/%'" search "why does the build fail"
//
// Each paragraph of a .md or .txt file is a document. Run sync again after any change: it embeds only the files that
// differ, and drops those that are gone. The vectors come from any service with OpenAI's API for embeddings, such as
// the Ollama above. EMBEDDINGS_KEY is its key, if it needs one.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf"
)

// A paragraph is a document of the index. Filters can test any of its fields.
type paragraph struct {
	ID       string    `segivf:"id"`
	Vector   []float32 `segivf:"vector"`
	Body     string    `json:"body"`
	Number   int       `json:"paragraph"`
	File     string    `json:"file"`
	Hash     string    `json:"hash"`
	Modified time.Time `json:"modified"`
}

func main() {
	index := flag.String("index", "notes.index", "the index's directory")
	where := flag.String("where", "", "a condition on file, modified or paragraph, as in SQL")
	k := flag.Int("k", 5, "the number of hits")
	flag.Parse()
	log.SetFlags(0)

	err := errors.New("usage: hybrid-go [flags] sync FOLDER | search QUESTION")
	if flag.NArg() == 2 && flag.Arg(0) == "sync" {
		err = sync(context.Background(), *index, flag.Arg(1))
	} else if flag.NArg() == 2 && flag.Arg(0) == "search" {
		err = search(context.Background(), *index, flag.Arg(1), *where, *k)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func search(ctx context.Context, index, question, where string, k int) error {
	ix, err := segivf.Open(index, segivf.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer ix.Close()
	vectors, err := embed(ctx, []string{question})
	if err != nil {
		return err
	}
	query := segivf.Query{Vector: vectors[0], Text: question, K: k, OnlyFields: []string{"body"}}
	if where != "" {
		query.Filter, err = segivf.ParseFilter(where)
		if err != nil {
			return err
		}
	}
	hits, err := ix.Search(ctx, query)
	for _, hit := range hits {
		fmt.Printf("%.2f  %s  %.100q\n", hit.Score, hit.ID, hit.Fields["body"])
	}
	return err
}

func sync(ctx context.Context, index, folder string) error {
	notes, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer notes.Close()
	probe, err := embed(ctx, []string{"How many dimensions?"})
	if err != nil {
		return err
	}
	ix, err := segivf.Open(index, segivf.Options{
		Dim: len(probe[0]), Columns: map[string]segivf.Column{"body": {Kind: segivf.TextColumn}},
	})
	if err != nil {
		return err
	}
	return errors.Join(update(ctx, ix, notes.FS()), ix.Close())
}

func update(ctx context.Context, ix *segivf.Index, notes fs.FS) error {
	known := map[string]string{} // the hash of each file in the index
	for doc, err := range ix.Scroll(ctx, segivf.Scroll{Filter: segivf.Eq("paragraph", 1), WithFields: true}) {
		var first paragraph
		if err := errors.Join(err, doc.Decode(&first)); err != nil {
			return err
		}
		known[first.File] = first.Hash
	}
	err := fs.WalkDir(notes, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !slices.Contains([]string{".md", ".txt"}, path.Ext(file)) {
			return err
		}
		paragraphs, err := read(notes, file)
		if err != nil || len(paragraphs) == 0 {
			return err
		}
		unchanged := known[file] == paragraphs[0].Hash
		delete(known, file)
		if unchanged {
			return nil
		}
		fmt.Println("indexing", file)
		return replace(ctx, ix, file, paragraphs)
	})
	if err != nil {
		return err
	}
	for _, file := range slices.Sorted(maps.Keys(known)) {
		fmt.Println("removing", file)
		if err := replace(ctx, ix, file, nil); err != nil {
			return err
		}
	}
	return nil
}

var blankLine = regexp.MustCompile(`\n\s*\n`)

// read returns a file's paragraphs, without their vectors.
func read(notes fs.FS, file string) (paragraphs []paragraph, _ error) {
	content, readErr := fs.ReadFile(notes, file)
	info, statErr := fs.Stat(notes, file)
	if err := errors.Join(readErr, statErr); err != nil {
		return nil, err
	}
	p := paragraph{File: file, Hash: fmt.Sprintf("%x", sha256.Sum256(content)), Modified: info.ModTime()}
	for _, body := range blankLine.Split(string(content), -1) {
		p.Body = strings.TrimSpace(body)
		if p.Body != "" {
			p.Number++
			p.ID = fmt.Sprintf("%s#%d", file, p.Number)
			paragraphs = append(paragraphs, p)
		}
	}
	return paragraphs, nil
}

// replace puts some paragraphs in the place of those that a file had. A batch is applied whole or not at all.
func replace(ctx context.Context, ix *segivf.Index, file string, paragraphs []paragraph) error {
	var b segivf.Batch
	b.DeleteWhere(segivf.Eq("file", file))
	for some := range slices.Chunk(paragraphs, textsInRequest) {
		var texts []string
		for _, p := range some {
			texts = append(texts, p.Body)
		}
		vectors, err := embed(ctx, texts)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		for i := range some {
			some[i].Vector = vectors[i]
		}
	}
	docs, err := segivf.Docs(paragraphs...)
	if err != nil {
		return err
	}
	b.Upsert(docs...)
	if err := ix.Write(ctx, &b); err != nil {
		return err
	}
	return ix.Commit(ctx) // a sync that is cut short goes on from here
}
