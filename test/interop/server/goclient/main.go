// Command goclient drives a server on a loopback port with Qdrant's Go client, and prints what it is answered.
// js/client.mjs does the same, and test_other_languages.py checks both.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/qdrant/go-client/qdrant"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, name := context.Background(), os.Args[2]
	client := must(qdrant.NewClient(&qdrant.Config{Host: "127.0.0.1", Port: must(strconv.Atoi(os.Args[1]))}))
	fill(ctx, client, name)

	near, words := qdrant.NewQueryDense([]float32{1, 0}), qdrant.NewQuerySparse([]uint32{3}, []float32{1})
	for _, hit := range must(client.Query(ctx, &qdrant.QueryPoints{
		CollectionName: name, Query: near, Using: new("dense"), WithPayload: qdrant.NewWithPayload(true),
		Filter: &qdrant.Filter{Must: []*qdrant.Condition{qdrant.NewMatch("city", "Oslo")}},
	})) {
		fmt.Println("nearest", hit.GetId().GetNum(), hit.GetScore(), hit.GetPayload()["city"].GetStringValue())
	}
	for _, hit := range must(client.Query(ctx, &qdrant.QueryPoints{
		CollectionName: name, Query: qdrant.NewQueryFusion(qdrant.Fusion_RRF), Limit: new(uint64(2)),
		Prefetch: []*qdrant.PrefetchQuery{{Query: near, Using: new("dense")}, {Query: words, Using: new("words")}},
	})) {
		fmt.Println("hybrid", hit.GetId().GetNum())
	}
	for _, hit := range must(client.Facet(ctx, &qdrant.FacetCounts{CollectionName: name, Key: "city"})) {
		fmt.Println("facet", hit.GetValue().GetStringValue(), hit.GetCount())
	}
	must(client.Delete(ctx, &qdrant.DeletePoints{
		CollectionName: name, Wait: new(true), Points: qdrant.NewPointsSelector(qdrant.NewIDNum(1)),
	}))
	check(client.CreateAlias(ctx, name+"live", name))
	page, next, err := client.ScrollAndOffset(ctx, &qdrant.ScrollPoints{
		CollectionName: name + "live", Limit: new(uint32(1)), WithVectors: qdrant.NewWithVectorsInclude("dense"),
	})
	check(err)
	vector := page[0].GetVectors().GetVectors().GetVectors()["dense"].GetDense().GetData()
	fmt.Println("scroll", page[0].GetId().GetNum(), vector[0], vector[1], "next", next.GetNum())
	fmt.Println("points", must(client.GetCollectionInfo(ctx, name)).GetPointsCount())
	snapshot := must(client.CreateSnapshot(ctx, name))
	fmt.Println("snapshots", len(must(client.ListSnapshots(ctx, name))))
	check(client.DeleteSnapshot(ctx, name, snapshot.GetName()))
	check(client.DeleteCollection(ctx, name))
	fmt.Println("exists", must(client.CollectionExists(ctx, name)))
	check(client.Close())
}

func fill(ctx context.Context, client *qdrant.Client, name string) {
	dense := map[string]*qdrant.VectorParams{"dense": {Size: 2, Distance: qdrant.Distance_Dot}}
	check(client.CreateCollection(ctx, &qdrant.CreateCollection{
		CollectionName: name, VectorsConfig: qdrant.NewVectorsConfigMap(dense),
		SparseVectorsConfig: qdrant.NewSparseVectorsConfig(map[string]*qdrant.SparseVectorParams{"words": {}}),
	}))
	must(client.CreateFieldIndex(ctx, &qdrant.CreateFieldIndexCollection{
		CollectionName: name, FieldName: "city", FieldType: qdrant.FieldType_FieldTypeKeyword.Enum(),
	}))
	var points []*qdrant.PointStruct
	for i, city := range []string{"Oslo", "Lima", "Oslo", "Oslo"} {
		points = append(points, &qdrant.PointStruct{
			Id: qdrant.NewIDNum(uint64(i + 1)), Payload: qdrant.NewValueMap(map[string]any{"city": city}),
			Vectors: qdrant.NewVectorsMap(map[string]*qdrant.Vector{
				"dense": qdrant.NewVector(float32(4-i), 0.5),
				"words": qdrant.NewVectorSparse([]uint32{uint32(i + 1)}, []float32{1}),
			}),
		})
	}
	must(client.Upsert(ctx, &qdrant.UpsertPoints{CollectionName: name, Wait: new(true), Points: points}))
}
