package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

// textsInRequest is few enough for any service.
const textsInRequest = 32

// embed returns a vector for each text. Any other model can take this one's place.
func embed(ctx context.Context, texts []string) ([][]float32, error) {
	url := os.Getenv("EMBEDDINGS_URL")
	if url == "" {
		return nil, errors.New("set EMBEDDINGS_URL and EMBEDDINGS_MODEL to a service with OpenAI's API for embeddings")
	}
	body, _ := json.Marshal(map[string]any{"model": os.Getenv("EMBEDDINGS_MODEL"), "input": texts}) // strings encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key := os.Getenv("EMBEDDINGS_KEY"); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []struct{ Embedding []float32 }
	}
	if json.Unmarshal(body, &reply) != nil || len(reply.Data) != len(texts) {
		return nil, fmt.Errorf("expected %d vectors from %s, got %s: %.200s", len(texts), url, response.Status, body)
	}
	var vectors [][]float32
	for _, each := range reply.Data {
		vectors = append(vectors, each.Embedding)
	}
	return vectors, nil
}
