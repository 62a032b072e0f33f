package bucket_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

var (
	documentedCommand = regexp.MustCompile(`(?m)^segivf (.*)`)
	firstNumber       = regexp.MustCompile(`(?m)^\d+`)
)

// The page's bucket becomes the test's folder, and its generation the one that --list shows.
func TestTheManualsCommands(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/buckets.md")
	ok(t, err)
	sh := newShell(t, endpoint)
	for _, line := range []string{"add rows one.jsonl", "export rows embeddings.parquet", "export rows queries.npy"} {
		sh.prints(line, "")
	}
	var printed string
	for _, command := range documentedCommand.FindAllStringSubmatch(string(page), -1) {
		line := strings.NewReplacer(
			"s3://my-bucket", "s3://"+folder(t), "--generation 41", "--generation "+firstNumber.FindString(printed),
		).Replace(command[1])
		if words := strings.Fields(line); words[0] != "serve" {
			printed = sh.prints(line, "")
		} else if serve(t, endpoint, words[1], words[2:]...).ask("GET /collections", "") == "" {
			t.Errorf("%s doesn't answer", line)
		}
	}
	sh.prints("check restored", "ok: 2 rows")
}
