// Package rpc translates the messages of Qdrant's gRPC API to and from the JSON of its REST API, so that a request is
// checked, and given its meaning, in one place. Dense vectors and the points of an answer, which are most of the
// bytes, never become text. It does no I/O.
package rpc

import (
	"sync"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const collection = "/collections/{name}"

// routes has the REST route that answers each method. The older kinds of search are all queries.
var routes = map[protoreflect.FullName]string{
	"qdrant.Collections.List":             "GET /collections",
	"qdrant.Collections.Get":              "GET " + collection,
	"qdrant.Collections.CollectionExists": "GET " + collection + "/exists",
	"qdrant.Collections.Create":           "PUT " + collection,
	"qdrant.Collections.Update":           "PATCH " + collection,
	"qdrant.Collections.Delete":           "DELETE " + collection,

	"qdrant.Collections.UpdateAliases":         "POST /collections/aliases",
	"qdrant.Collections.ListAliases":           "GET /aliases",
	"qdrant.Collections.ListCollectionAliases": "GET " + collection + "/aliases",

	"qdrant.Collections.CollectionClusterInfo":        "GET " + collection + "/cluster",
	"qdrant.Collections.UpdateCollectionClusterSetup": "POST " + collection + "/cluster",
	"qdrant.Collections.CreateShardKey":               "PUT " + collection + "/shards",
	"qdrant.Collections.DeleteShardKey":               "POST " + collection + "/shards/delete",
	"qdrant.Collections.ListShardKeys":                "GET " + collection + "/shards",

	"qdrant.Points.CreateFieldIndex": "PUT " + collection + "/index",
	"qdrant.Points.DeleteFieldIndex": "DELETE " + collection + "/index/{field}",
	"qdrant.Points.CreateVectorName": "PUT " + collection + "/vectors/{vector}",
	"qdrant.Points.DeleteVectorName": "DELETE " + collection + "/vectors/{vector}",

	"qdrant.Points.Upsert":           "PUT " + collection + "/points",
	"qdrant.Points.Delete":           "POST " + collection + "/points/delete",
	"qdrant.Points.UpdateVectors":    "PUT " + collection + "/points/vectors",
	"qdrant.Points.DeleteVectors":    "POST " + collection + "/points/vectors/delete",
	"qdrant.Points.SetPayload":       "POST " + collection + "/points/payload",
	"qdrant.Points.OverwritePayload": "PUT " + collection + "/points/payload",
	"qdrant.Points.DeletePayload":    "POST " + collection + "/points/payload/delete",
	"qdrant.Points.ClearPayload":     "POST " + collection + "/points/payload/clear",
	"qdrant.Points.UpdateBatch":      "POST " + collection + "/points/batch",

	"qdrant.Points.Get":                 "POST " + collection + "/points",
	"qdrant.Points.Scroll":              "POST " + collection + "/points/scroll",
	"qdrant.Points.Count":               "POST " + collection + "/points/count",
	"qdrant.Points.Facet":               "POST " + collection + "/facet",
	"qdrant.Points.SearchMatrixPairs":   "POST " + collection + "/points/search/matrix/pairs",
	"qdrant.Points.SearchMatrixOffsets": "POST " + collection + "/points/search/matrix/offsets",

	"qdrant.Points.Query":           "POST " + collection + "/points/query",
	"qdrant.Points.Search":          "POST " + collection + "/points/query",
	"qdrant.Points.Recommend":       "POST " + collection + "/points/query",
	"qdrant.Points.Discover":        "POST " + collection + "/points/query",
	"qdrant.Points.QueryBatch":      "POST " + collection + "/points/query/batch",
	"qdrant.Points.SearchBatch":     "POST " + collection + "/points/query/batch",
	"qdrant.Points.RecommendBatch":  "POST " + collection + "/points/query/batch",
	"qdrant.Points.DiscoverBatch":   "POST " + collection + "/points/query/batch",
	"qdrant.Points.QueryGroups":     "POST " + collection + "/points/query/groups",
	"qdrant.Points.SearchGroups":    "POST " + collection + "/points/query/groups",
	"qdrant.Points.RecommendGroups": "POST " + collection + "/points/query/groups",

	"qdrant.Snapshots.Create":     "POST " + collection + "/snapshots",
	"qdrant.Snapshots.List":       "GET " + collection + "/snapshots",
	"qdrant.Snapshots.Delete":     "DELETE " + collection + "/snapshots/{snapshot}",
	"qdrant.Snapshots.CreateFull": "POST /snapshots",
	"qdrant.Snapshots.ListFull":   "GET /snapshots",
	"qdrant.Snapshots.DeleteFull": "DELETE /snapshots/{snapshot}",
}

// Method is one method of the Collections, Points or Snapshots service.
type Method struct {
	protoreflect.MethodDescriptor
	// Route is the pattern of the REST route that answers it.
	Route string

	request         protoreflect.MessageType
	input, response *layout
}

// Methods returns every method, by service.
var Methods = sync.OnceValue(func() map[protoreflect.FullName][]*Method {
	all, known := map[protoreflect.FullName][]*Method{}, layouts{}
	for _, file := range []protoreflect.FileDescriptor{
		pb.File_collections_service_proto, pb.File_points_service_proto, pb.File_snapshots_service_proto,
	} {
		service := file.Services().Get(0)
		for i := range service.Methods().Len() {
			d := service.Methods().Get(i)
			request, _ := protoregistry.GlobalTypes.FindMessageByName(d.Input().FullName()) // pb has registered it
			all[service.FullName()] = append(all[service.FullName()], &Method{
				MethodDescriptor: d, Route: routes[d.FullName()],
				request: request, input: known.of(d.Input()), response: known.of(d.Output()),
			})
		}
	}
	return all
})
