package main

import (
	"errors"
	"os"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
)

// These store every kind of vector and setting, aliases, and both kinds of snapshot. Then they make
// the collections differ from those snapshots.
//
//nolint:lll // each line is one request
const serviceContents = `
PUT /collections/shops {"vectors":{"look":{"size":3,"distance":"Manhattan","datatype":"uint8"},"tokens":{"size":2,"distance":"Dot","multivector_config":{"comparator":"max_sim"}}},"sparse_vectors":{"words":{"modifier":"idf"}},"hnsw_config":{"m":32},"metadata":{"segivf_expiry":"until"},"strict_mode_config":{"enabled":true,"max_query_limit":50}}
PUT /collections/shops/index {"field_name":"owner","field_schema":{"type":"keyword","is_tenant":true}}
PUT /collections/shops/index {"field_name":"place","field_schema":"geo"}
PUT /collections/shops/index {"field_name":"about","field_schema":{"type":"text","phrase_matching":true,"stemmer":{"type":"snowball","language":"english"}}}
PUT /collections/shops/index {"field_name":"stars","field_schema":"integer"}
PUT /collections/shops/points {"points":[{"id":1,"vector":{"look":[1,2,3],"tokens":[[1,0],[0,1]],"words":{"text":"fresh baked loaves","model":"qdrant/bm25"}},"payload":{"owner":"ann","stars":4,"about":"Baking daily","place":{"lat":52.5,"lon":13.4}}},{"id":2,"vector":{"look":[200,0,9],"tokens":[[2,1]],"words":{"text":"fresh fish","model":"qdrant/bm25"}},"payload":{"owner":"bo","stars":5,"about":"Fishing","place":{"lat":48.9,"lon":2.4}}},{"id":3,"vector":{"look":[1,2,4],"tokens":[[9,9]],"words":{"indices":[1],"values":[1]}},"payload":{"owner":"ann","stars":1,"until":"2001-01-01T00:00:00Z"}}]}
PUT /collections/Half {"vectors":{"size":2,"distance":"Euclid","datatype":"float16"}}
PUT /collections/Half/points {"points":[{"id":1,"vector":[0.5,2]}]}
POST /collections/aliases {"actions":[{"create_alias":{"collection_name":"shops","alias_name":"live"}}]}
POST /snapshots
PUT /collections/Half/points {"points":[{"id":2,"vector":[3,4]}]}
POST /collections/Half/snapshots
PUT /collections/Half/points {"points":[{"id":3,"vector":[1,1]}]}
POST /collections/shops/points/payload {"points":[2],"payload":{"stars":3}}`

// STORAGE and COLLECTION stand for the names of the snapshots.
//
//nolint:lll // each line is one request
const serviceRequests = `
GET /aliases
GET /collections/live
GET /collections/Half
POST /collections/live/points/scroll {"with_vector":true}
POST /collections/live/points/scroll {"order_by":"stars","with_payload":["stars"]}
POST /collections/live/facet {"key":"owner"}
POST /collections/live/points/query {"query":[0,2,3],"using":"look","filter":{"must":[{"key":"owner","match":{"value":"ann"}}]}}
POST /collections/live/points/query {"query":[[1,1],[0,3]],"using":"tokens"}
POST /collections/live/points/query {"query":{"text":"fresh baking","model":"qdrant/bm25"},"using":"words"}
POST /collections/live/points/count {"filter":{"must":[{"key":"place","geo_radius":{"center":{"lat":52,"lon":13},"radius":100000}},{"key":"about","match":{"phrase":"baked daily"}}]}}
POST /collections/Half/points/query {"query":[0,0]}
PUT /collections/Half/snapshots/recover {"location":"COLLECTION"}
POST /collections/Half/points/query {"query":[0,0]}
PUT /snapshots/recover {"location":"STORAGE"}
POST /collections/Half/points/scroll {"with_vector":true}
PUT /collections/live/points {"points":[{"id":4,"vector":{"look":[0,0,0]},"payload":{"owner":"cy","stars":2}}]}
POST /collections/live/points/scroll {"order_by":"stars","with_payload":["stars"]}`

// A home says how a server reaches a folder.
type home func(dir string) segivf.Location

func directory(dir string) segivf.Location { return segivf.Location{Path: dir} }

// bucket takes a folder's files for the objects of a bucket, whose last writer may not have closed it.
func bucket(dir string) segivf.Location {
	at := segivf.Location{Path: dir, TakeOver: true}
	hidden.Of(&at).Store = iopath.LocalStore()
	return at
}

// freezeService copies a server's folder while it serves, as a crash would leave it.
func freezeService(dir string, at home) error {
	scratch, err := os.MkdirTemp("", "freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s, err := openServer(at(scratch))
	if err != nil {
		return err
	}
	made, err := s.converse(lines(serviceContents))
	if err := errors.Join(err, os.CopyFS(dir, os.DirFS(scratch)), s.Close()); err != nil {
		return err
	}
	requests := serviceRequests
	for _, e := range made {
		result, _ := e.Result.(map[string]any)
		switch name, isSnapshot := result["name"].(string); {
		case e.Request == "POST /snapshots":
			requests = strings.Replace(requests, "STORAGE", name, 1)
		case isSnapshot:
			requests = strings.Replace(requests, "COLLECTION", name, 1)
		}
	}
	return record(dir, at, lines(requests))
}
