//go:build unix

package proxy

import (
	"errors"
	"syscall"
)

// quiet reports whether the socket has nothing to read. Between calls anything
// there, be it the end of the stream or a stray byte, rules out another call.
func quiet(fd uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(fd), b[:])
	return errors.Is(err, syscall.EAGAIN)
}
