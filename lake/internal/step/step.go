// Package step gives the command the steps of a Spark job, which the public API
// leaves out. Package lake sets Run when it is initialised.
package step

import (
	"context"
	"io"
)

// Run runs the named step. It reads records from in, and writes records to out.
var Run func(ctx context.Context, name string, in io.Reader, out io.Writer) error
