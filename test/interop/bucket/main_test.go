// Package bucket_test runs indexes on SeaweedFS. Its tests are skipped unless the variable SEAWEEDFS is set.
package bucket_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/segivf/segivf/test/s3test"
)

// endpoint is that of the one server that all tests share. Each keeps to a folder of its own.
var endpoint string

// writerVariable makes this program a writer at the address that it holds.
const writerVariable = "SEGIVF_TEST_WRITER"

// programs is the folder for what the tests build.
var programs string

// program builds the command, and returns its path.
var program = sync.OnceValues(func() (string, error) {
	path := filepath.Join(programs, "segivf")
	if out, err := exec.Command("go", "build", "-o", path, "../../../cmd/segivf").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

func TestMain(m *testing.M) {
	if address := os.Getenv(writerVariable); address != "" {
		log.Fatal(writeForEver(address))
	}
	if !s3test.Installed() {
		fmt.Println("skipped: SEAWEEDFS is not set")
		return
	}
	server, err := s3test.Launch()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Stop()
	endpoint = server.URL
	programs, err = os.MkdirTemp("", "segivf-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder returns a test's own folder, as BUCKET/KEY.
func folder(t testing.TB) string { return s3test.Bucket + "/" + t.Name() }
