package server

import (
	"net/http"

	"github.com/segivf/segivf/server/internal/service"
)

// These routes answer as a Qdrant does that is not part of a cluster.

func clusterStatus(*call) (any, error) { return object{"status": "disabled"}, nil }

func needsCluster(*call) (any, error) {
	return nil, refuse(http.StatusMethodNotAllowed, "segivf runs in standalone mode: it has no cluster")
}

func collectionCluster(c *call) (any, error) {
	info, err := c.Info()
	if err != nil {
		return nil, err
	}
	shard := object{"shard_id": 0, "points_count": info.Stats.Rows, "state": "Active"}
	return object{
		"peer_id": 0, "shard_count": 1, "local_shards": []any{shard},
		"remote_shards": []any{}, "shard_transfers": []any{},
	}, nil
}

func listShardKeys(c *call) (any, error) {
	_, err := c.Info()
	return object{"shard_keys": []any{}}, err
}

// changeShards answers for every change to a collection's shards, replicas and shard keys.
func changeShards(*call) (any, error) {
	return nil, service.Invalid.Errorf("not supported: shards; segivf has no cluster, and a collection is one shard")
}

// listIssues lists none, since Qdrant's only issue is a filter on a field that has no index.
func listIssues(*call) (any, error)  { return object{"issues": []any{}}, nil }
func clearIssues(*call) (any, error) { return true, nil }

func telemetry(c *call) (any, error) {
	names, err := c.Names()
	return object{"id": c.server.id, "collections": object{"number_of_collections": len(names)}}, err
}
