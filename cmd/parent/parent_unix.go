//go:build unix

package parent

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// parentCheck trades idle wake-ups against how long the process may outlive a parent that was killed.
const parentCheck = 250 * time.Millisecond

// detach leaves the parent's process group, which terminals and notebooks signal as a whole. It calls end when the
// parent has gone, since a process that the parent forked may keep standard input open.
func detach(end func()) {
	_ = syscall.Setpgid(0, 0) // it fails only for one that leads a session, and so a group
	parent := os.Getppid()
	go func() {
		for os.Getppid() == parent {
			time.Sleep(parentCheck)
		}
		end()
	}()
}

// readOrder reads from standard input, which is a socket, and returns the pipes that come with an order.
func readOrder(order []byte) (in, out *os.File, err error) {
	const intSize = 4
	rights := make([]byte, syscall.CmsgSpace(2*intSize))
	var pipes []int
	for len(order) > 0 {
		n, size, _, _, err := syscall.Recvmsg(syscall.Stdin, order, rights, 0)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return nil, nil, err
		case n == 0:
			return nil, nil, io.EOF
		}
		order = order[n:]
		if messages, _ := syscall.ParseSocketControlMessage(rights[:size]); len(messages) > 0 {
			pipes, _ = syscall.ParseUnixRights(&messages[0])
		}
	}
	if len(pipes) == 2 {
		return os.NewFile(uintptr(pipes[0]), "calls"), os.NewFile(uintptr(pipes[1]), "answers"), nil
	}
	for _, pipe := range pipes { // There was no descriptor for the other. The parent sees the channel end.
		_ = syscall.Close(pipe)
	}
	return nil, nil, nil
}
