// Package bucket_test runs indexes on SeaweedFS. Its tests are skipped unless the variable SEAWEEDFS is set.
package bucket_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/segivf/segivf/test/s3test"
)

// endpoint is that of the one server that all tests share. Each keeps to a folder of its own.
var endpoint string

func TestMain(m *testing.M) {
	if !s3test.Installed() {
		fmt.Println("skipped: SEAWEEDFS is not set")
		return
	}
	server, err := s3test.Launch()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer server.Stop()
	endpoint = server.URL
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
