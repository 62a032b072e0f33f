package server_test

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/segivf/segivf/server"
)

// A client reaches this server as QdrantClient(url="http://localhost:8080", prefix="vectors").
func Example() {
	vectors, err := server.Open("data", server.Options{APIKey: os.Getenv("API_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/vectors/", http.StripPrefix("/vectors", vectors))
	web := &http.Server{Addr: "localhost:8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Print(web.ListenAndServe())
	if err := vectors.Close(); err != nil {
		log.Fatal(err)
	}
}
