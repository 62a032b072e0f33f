package examples

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	// notSource matches the folders that tools and builds leave in a checkout.
	notSource = regexp.MustCompile(`^([._].+|dist|node_modules)$`)
)

var repository = os.DirFS("..")

// pages returns the text of every Markdown file, by its path.
func pages() map[string]string {
	all := map[string]string{}
	check(fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && notSource.MatchString(path.Base(name)):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			all[name] = string(must(fs.ReadFile(repository, name)))
		}
		return nil
	}))
	return all
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(text string) map[string]bool {
	all := map[string]bool{}
	for _, h := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		plain := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
		name := plain
		for repeat := 1; all[name]; repeat++ {
			name = fmt.Sprint(plain, "-", repeat)
		}
		all[name] = true
	}
	return all
}

func TestEveryLinkResolves(t *testing.T) {
	all, found := pages(), 0
	for page, text := range all {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
		for _, l := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(l[1], "://") {
				continue
			}
			found++
			file, anchor, hasAnchor := strings.Cut(l[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s: %v", page, l[1], err)
			} else if hasAnchor && !anchors(all[target])[anchor] {
				t.Errorf("%s links to %s, which has no such heading", page, l[1])
			}
		}
	}
	if found == 0 {
		t.Error("found no links")
	}
}
