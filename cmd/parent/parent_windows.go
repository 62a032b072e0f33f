package parent

import (
	"encoding/binary"
	"io"
	"os"
)

// detach has nothing to do. The parent gives the process a group of its own, and never forks.
func detach(func()) {}

// readOrder reads from standard input, and returns the pipes that an order names. The parent has copied their
// handles into this process.
func readOrder(order []byte) (in, out *os.File, err error) {
	if _, err := io.ReadFull(os.Stdin, order); err != nil || order[0] != orderAttach {
		return nil, nil, err
	}
	in = os.NewFile(uintptr(binary.LittleEndian.Uint64(order[16:])), "calls")
	out = os.NewFile(uintptr(binary.LittleEndian.Uint64(order[24:])), "answers")
	return in, out, nil
}
