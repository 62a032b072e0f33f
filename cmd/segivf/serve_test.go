package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServeOverTLS(t *testing.T) {
	// httptest has a certificate for 127.0.0.1, and a client that trusts it.
	trusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer trusted.Close()
	certificate := trusted.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}

	t.Setenv("SEGIVF_API_KEY", "")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	logs, stderr := io.Pipe()
	cmd, done := serveCommand(), make(chan error, 1)
	cmd.SetArgs([]string{t.TempDir(), "--listen", "127.0.0.1:0", "--tls-cert", file, "--tls-key", file})
	cmd.SetErr(stderr)
	go func() { done <- cmd.ExecuteContext(ctx) }()
	var listening struct{ URL string }
	if err := json.NewDecoder(logs).Decode(&listening); err != nil || !strings.HasPrefix(listening.URL, "https://") {
		t.Fatal(listening, err)
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()

	response, err := trusted.Client().Get(listening.URL + "/collections")
	if err != nil || response.StatusCode != http.StatusOK || response.Body.Close() != nil {
		t.Fatal(response, err)
	}
	stop()
	if err := <-done; err != nil || stderr.Close() != nil {
		t.Fatal(err)
	}
}

func TestServeRefusesUnsafeFlags(t *testing.T) {
	t.Setenv("SEGIVF_API_KEY", "")
	for flags, want := range map[string]string{
		"--listen=:0":                    "--no-api-key",
		"--listen=0.0.0.0:0":             "--no-api-key",
		"--listen=":                      "--no-api-key",
		"--api-key=":                     "empty",
		"--tls-cert=absent":              "tls-key",
		"--tls-cert=absent --tls-key=no": "absent",
	} {
		ctx, stop := context.WithCancel(t.Context())
		stop()
		cmd := serveCommand()
		cmd.SetArgs(append([]string{t.TempDir(), "--listen=127.0.0.1:0"}, strings.Fields(flags)...))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that mentions %s", flags, err, want)
		}
	}
}
