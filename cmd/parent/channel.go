package parent

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"sync"
)

// smallCall is the size of call that takes one read, and no memory of its own.
const smallCall = 64 << 10

// A Channel carries calls, and the messages that answer them.
//
// A call is two little-endian uint64, the sizes of its text and of its data, and then those. A message is its size,
// and then a [Pickle].
type Channel struct {
	in         *bufio.Reader
	text, data []byte

	sending sync.Mutex
	out     *os.File
	cancel  func()
}

func newChannel(in, out *os.File, cancel func()) *Channel {
	return &Channel{
		in: bufio.NewReaderSize(in, smallCall), out: out, cancel: cancel,
		text: make([]byte, smallCall), data: make([]byte, smallCall),
	}
}

// Receive waits for a call. Its parts last until the next, and data is aligned for any number.
func (c *Channel) Receive() (text, data []byte, err error) {
	sizes, err := c.read(c.text, 16)
	if err != nil {
		return nil, nil, err
	}
	textSize, dataSize := binary.LittleEndian.Uint64(sizes), binary.LittleEndian.Uint64(sizes[8:])
	text, err = c.read(c.text, textSize)
	if err != nil {
		return nil, nil, err
	}
	data, err = c.read(c.data, dataSize)
	return text, data, err
}

func (c *Channel) read(room []byte, size uint64) ([]byte, error) {
	if size > smallCall {
		room = make([]byte, size)
	}
	_, err := io.ReadFull(c.in, room[:size])
	return room[:size], err
}

// Send is safe for concurrent use. If no one reads the channel any more, it cancels the call.
func (c *Channel) Send(message *Pickle) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, err := c.out.Write(message.finish()); err != nil {
		c.cancel()
	}
}
