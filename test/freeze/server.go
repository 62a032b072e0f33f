package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server"
)

// An exchange is a request, as "METHOD PATH BODY", and the result that it must get.
type exchange struct {
	Request string
	Result  any
}

// The second collection's name is not fit for a folder.
//
//nolint:lll // each line is one request
const serverContents = `
PUT /collections/films {"vectors":{"size":4,"distance":"Cosine"},"metadata":{"edition":1}}
PUT /collections/films/index {"field_name":"title","field_schema":{"type":"text","tokenizer":"prefix"}}
PUT /collections/films/points {"batch":{"ids":[1,2,3],"vectors":[[1,0,0,0],[3,4,0,0],[0,0,1,0]],"payloads":[{"title":"Red Planet","year":2000},{"title":"Blue Sea","year":1999,"cast":[{"n":1}]},{}]}}
PUT /collections/films/points {"points":[{"id":"550e8400-e29b-41d4-a716-446655440000","vector":[1,2,2,0],"payload":{"title":"Reds","year":2000}},{"id":9007199254740993,"vector":[-1,0,0,1],"payload":{"price":1.5}}]}
POST /collections/films/points/delete {"points":[3]}
PUT /collections/My%20Docs {"vectors":{"text":{"size":2,"distance":"Dot"},"image":{"size":3,"distance":"Euclid"}},"quantization_config":{"scalar":{"type":"int8"}}}
PUT /collections/My%20Docs/points {"points":[{"id":1,"vector":{"text":[1,2],"image":[0,3,4]},"payload":{"a":true}},{"id":2,"vector":{"text":[2,2]}}]}`

// These use every route of the first release, and read before they write.
//
//nolint:lll // each line is one request
const serverRequests = `
GET /collections
GET /collections/films
GET /collections/My%20Docs
GET /collections/films/exists
GET /collections/films/points/2
POST /collections/films/points {"ids":[3,"550e8400-e29b-41d4-a716-446655440000"],"with_vector":true}
POST /collections/films/points/scroll {"limit":3}
POST /collections/films/points/count {"filter":{"must":[{"key":"title","match":{"text":"re"}}]}}
POST /collections/films/points/query {"query":[1,1,0,0],"filter":{"must":[{"key":"year","range":{"gte":2000}}]},"with_payload":true}
POST /collections/films/points/query/groups {"query":[1,1,0,0],"group_by":"year"}
POST /collections/films/points/query/batch {"searches":[{"query":1,"limit":1},{"query":[0,0,0,1],"limit":1}]}
POST /collections/films/points/search {"vector":[1,1,0,0],"limit":2}
POST /collections/films/points/search/batch {"searches":[{"vector":[0,1,0,0],"limit":2}]}
POST /collections/My%20Docs/points/query {"query":[1,1],"using":"text","with_vector":true}
POST /collections/My%20Docs/points/query {"query":[0,0,0],"using":"image"}
PUT /collections/films/points {"points":[{"id":4,"vector":[1,1,0,0],"payload":{"title":"New","x":1}}]}
POST /collections/films/points/payload {"points":[1],"payload":{"seen":true}}
PUT /collections/films/points/payload {"points":[2],"payload":{"only":1}}
POST /collections/films/points/payload/delete {"points":[4],"keys":["x"]}
POST /collections/films/points/payload/clear {"points":["550e8400-e29b-41d4-a716-446655440000"]}
POST /collections/films/points/delete {"filter":{"must":[{"key":"price","range":{"lt":2}}]}}
POST /collections/films/points/batch {"operations":[{"upsert":{"points":[{"id":5,"vector":[0,0,0,1]}]}}]}
PATCH /collections/films {"metadata":{"edition":2}}
PUT /collections/films/index {"field_name":"year","field_schema":"integer"}
DELETE /collections/films/index/title
POST /collections/films/points/count {"filter":{"must":[{"key":"title","match":{"text":"Planet"}}]}}
POST /collections/films/points/query {"query":[1,1,0,0],"with_payload":true}
PUT /collections/My%20Docs/points/vectors {"points":[{"id":2,"vector":{"image":[1,1,1]}}]}
POST /collections/My%20Docs/points/vectors/delete {"points":[1],"vector":["text"]}
POST /collections/My%20Docs/points/scroll {"with_vector":true}
DELETE /collections/My%20Docs
PUT /collections/new {"vectors":{"size":2,"distance":"Dot"}}
GET /collections`

func lines(text string) []string { return strings.Split(text, "\n")[1:] }

type served struct{ *server.Server }

func openServer(at segivf.Location) (served, error) {
	s, err := server.OpenAt(context.Background(), at, server.Options{})
	return served{s}, err
}

// converse opens a server, for as long as it takes to answer the requests.
func converse(at segivf.Location, requests []string) ([]exchange, error) {
	s, err := openServer(at)
	if err != nil {
		return nil, err
	}
	exchanges, err := s.converse(requests)
	return exchanges, errors.Join(err, s.Close())
}

// converse sends requests that must all succeed.
func (s served) converse(requests []string) (exchanges []exchange, err error) {
	for _, request := range requests {
		method, rest, _ := strings.Cut(request, " ")
		path, body, _ := strings.Cut(rest, " ")
		response := httptest.NewRecorder()
		s.ServeHTTP(response, httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body)))
		if response.Code != http.StatusOK {
			return nil, fmt.Errorf("%s: %d %s", request, response.Code, response.Body)
		}
		e, decoder := exchange{Request: request}, json.NewDecoder(response.Body)
		decoder.UseNumber()
		if err := decoder.Decode(&e); err != nil {
			return nil, err
		}
		exchanges = append(exchanges, e)
	}
	return exchanges, nil
}

func freezeServer(dir string) error {
	if _, err := converse(directory(dir), lines(serverContents)); err != nil {
		return err
	}
	return record(dir, directory, lines(serverRequests))
}

// record saves what a server answers on a copy of dir.
func record(dir string, at home, requests []string) error {
	scratch, err := os.MkdirTemp("", "freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, os.DirFS(dir)); err != nil {
		return err
	}
	exchanges, err := converse(at(scratch), requests)
	if err != nil {
		return err
	}
	locks, err := filepath.Glob(filepath.Join(dir, "*", "LOCK"))
	for _, lock := range locks {
		err = errors.Join(err, os.Remove(lock))
	}
	return errors.Join(err, save(dir, exchanges))
}
