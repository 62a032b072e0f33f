package segivf

import (
	"testing"

	"github.com/segivf/segivf/codec"
)

// The first release gave wide columns no prefix.
func TestOptionsLeaveAColumnsPrefixAsItIsStored(t *testing.T) {
	stored := codec.Spec{Dim: 1536, Metric: Cosine, Precision: Int8, Coarse: Nitrox2}
	for _, stored.Prefix = range []int{0, 768} {
		for _, c := range []Column{{}, {Dim: 1536}, {Dim: 1536, Coarse: Nitrox2}} {
			asked, err := c.codec("", stored)
			if err != nil || asked.Spec != stored {
				t.Errorf("%+v asks for %+v of a column with the prefix %d: %v", c, asked, stored.Prefix, err)
			}
		}
	}
}
