// Package s3test gives tests an S3 server on loopback, and a proxy that counts, delays and spoils its requests.
package s3test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/segivf/segivf/s3store"
)

// What a Server accepts, and the bucket that it has.
const (
	Key    = "test-key"
	Secret = "test-secret"
	Bucket = "indexes"
)

// Server is a running SeaweedFS.
type Server struct {
	URL string

	folder  string
	process *exec.Cmd
	ended   chan struct{}
}

// Installed reports whether the variable SEAWEEDFS names the program weed, as make test-interop has it.
func Installed() bool { return os.Getenv("SEAWEEDFS") != "" }

// Start starts a server for one test, which it skips unless SeaweedFS is Installed.
func Start(t testing.TB) *Server {
	t.Helper()
	if !Installed() {
		t.Skip("SEAWEEDFS is not set")
	}
	s, err := Launch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Launch is Start for a TestMain, since starting takes seconds. The caller stops the server.
func Launch() (*Server, error) {
	folder, err := os.MkdirTemp("", "seaweedfs")
	if err != nil {
		return nil, err
	}
	s := &Server{folder: folder, ended: make(chan struct{})}
	if err := s.start(); err != nil {
		_ = os.RemoveAll(folder)
		return nil, err
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := s.makeBucket()
		if err == nil {
			return s, nil
		}
		select {
		case <-s.ended:
		default:
			if time.Now().Before(deadline) {
				continue
			}
		}
		log, _ := os.ReadFile(filepath.Join(folder, "log"))
		s.Stop()
		return nil, fmt.Errorf("SeaweedFS did not start: %w\n%s", err, log[max(0, len(log)-2000):])
	}
}

func (s *Server) start() error {
	const identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + Key + `", "secretKey": "` + Secret + `"}]}]}`
	if err := os.WriteFile(filepath.Join(s.folder, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	ports, err := freePorts(8)
	if err != nil {
		return err
	}
	args := strings.Fields(`server -s3 -ip=127.0.0.1 -s3.config=s3.json -master.telemetry=false
		-master.volumeSizeLimitMB=1024 -volume.max=32 -volume.minFreeSpace=0
		-s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock`)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[i]))
		args = append(args, fmt.Sprintf("-%s.port.grpc=%d", part, ports[4+i]))
	}
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	s.URL = fmt.Sprint("http://127.0.0.1:", ports[0])
	s.process = exec.Command(os.Getenv("SEAWEEDFS"), append(args, "-dir="+s.folder)...)
	s.process.Dir, s.process.Stdout, s.process.Stderr = s.folder, log, log
	endWithParent(s.process)
	if err := s.process.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.process.Wait()
		close(s.ended)
	}()
	return nil
}

func freePorts(n int) (ports []int, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// makeBucket succeeds once the bucket takes an object.
func (s *Server) makeBucket() error {
	_ = s.put(Bucket, "") // an earlier call may have made it
	return s.put(Bucket+"/ready", "yes")
}

func (s *Server) put(path, body string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.URL+"/"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	if err := sign(request, []byte(body)); err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("put %s: %s", path, reply.Status)
	}
	return nil
}

func sign(r *http.Request, body []byte) error {
	sum, keys := fmt.Sprintf("%x", sha256.Sum256(body)), aws.Credentials{AccessKeyID: Key, SecretAccessKey: Secret}
	r.Header.Set("X-Amz-Content-Sha256", sum)
	return v4.NewSigner().SignHTTP(r.Context(), keys, r, sum, "s3", "us-east-1", time.Now())
}

// Stop kills the server, and removes its objects.
func (s *Server) Stop() {
	_ = s.process.Process.Kill()
	<-s.ended
	_ = os.RemoveAll(s.folder)
}

// Env returns the variables with which a process reaches an endpoint, and looks nowhere else for credentials.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=" + Key, "AWS_SECRET_ACCESS_KEY=" + Secret, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Setenv gives this process Env for the length of a test.
func Setenv(t testing.TB, endpoint string) {
	for _, setting := range Env(endpoint) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// Store returns a driver for an endpoint. Its names start with Bucket.
func Store(t testing.TB, endpoint string) *s3store.Store {
	t.Helper()
	config := s3store.Config{Endpoint: endpoint, Key: Key, Secret: Secret, Backoff: 10 * time.Millisecond}
	store, err := s3store.New(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return store
}
