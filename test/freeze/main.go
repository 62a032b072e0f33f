// Freeze writes small indexes, backups, and servers' directories, snapshots and buckets, in the current format
// and with their answers, to testdata/frozen/vN. Its tests hold every later release to them. Run it from
// the repository's root, once for each format version:
//
//	go run ./test/freeze
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/segivf/segivf/segment"
)

func main() {
	if err := freeze(filepath.Join("testdata", "frozen")); err != nil {
		log.Fatal(err)
	}
}

func versionFolder(root string) string { return filepath.Join(root, fmt.Sprint("v", segment.Version)) }

func freeze(root string) error {
	dir := versionFolder(root)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return fmt.Errorf("a format version is frozen only once: %w", err)
	}
	for _, k := range kinds() {
		if err := k.freeze(filepath.Join(dir, "indexes", k.name)); err != nil {
			return fmt.Errorf("%s: %w", k.name, err)
		}
	}
	return errors.Join(
		freezeKinds(filepath.Join(dir, "kinds")),
		freezeLive(filepath.Join(dir, "live"), directory),
		freezeLive(filepath.Join(dir, "live-bucket"), bucket),
		freezeBackup(filepath.Join(dir, "backup"), directory),
		freezeBackup(filepath.Join(dir, "backup-bucket"), bucket),
		freezeServer(filepath.Join(dir, "server")),
		freezeAnyIndex(filepath.Join(dir, "any-index")),
		freezeService(filepath.Join(dir, "service"), directory),
		freezeService(filepath.Join(dir, "service-bucket"), bucket))
}

// save writes the answers of the directory dir beside it.
func save(dir string, answers any) error {
	text, err := json.Marshal(answers)
	if err != nil {
		return err
	}
	return os.WriteFile(dir+".json", append(text, '\n'), 0o644)
}
