//go:build !unix

package proxy

// quiet cannot ask a socket without blocking here, so none is used twice.
func quiet(uintptr) bool { return false }
