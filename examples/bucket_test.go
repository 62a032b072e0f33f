package examples

import (
	"fmt"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bucket"
)

func Example_bucket() {
	inScratch(func(address string) error {
		at, err := bucket.Locate(ctx, address) // "s3://my-bucket/papers", or a directory
		check(err)
		ix, err := at.Open(ctx, segivf.Options{Dim: 2})
		check(err)
		err = ix.Upsert(ctx, segivf.Doc{ID: "a", Vector: []float32{1, 0}})
		check(err)
		err = ix.Commit(ctx)
		check(err)

		replica, err := at.Open(ctx, segivf.Options{ReadOnly: true, RefreshInterval: 250 * time.Millisecond})
		check(err)
		err = replica.WaitFor(ctx, ix.Generation())
		check(err)
		fmt.Println(must(replica.Get(ctx, "a")).Vector)
		check(replica.Close())
		return ix.Close()
	})
	// Output: [1 0]
}
