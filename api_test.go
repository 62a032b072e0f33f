package segivf

import (
	"testing"

	"github.com/segivf/segivf/internal/promise"
)

func TestAPIIsKept(t *testing.T) { promise.Keep(t, "testdata/api.txt", promise.API(t, ".")) }
