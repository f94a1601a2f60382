package outbound

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/splice"
)

// A recorder is a connection that keeps what is written to it, and never answers.
type recorder struct {
	splice.Stream

	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.written.Write(p) }
func (*recorder) Read([]byte) (int, error)      { return 0, io.EOF }

func helloFor(name string) []byte {
	var r recorder
	_ = tls.Client(&r, &tls.Config{ServerName: name}).Handshake() // it fails once the hello is sent
	return r.written.Bytes()
}

func TestAHelloIsHeldBackUntilItsNameIsChecked(t *testing.T) {
	for name, c := range map[string]struct {
		data   []byte
		passes bool
	}{
		"an allowed name": {helloFor("good.test"), true},
		"another name":    {helloFor("bad.test"), false},
		"no hello":        {[]byte("\x16\x03\x01\x00\x04\x63\x00\x00\x00"), false},
		"HTTP":            {[]byte("GET / HTTP/1.1\r\n"), true},
		"MySQL":           {[]byte("\x16\x01\x00\x01login"), true},
	} {
		for _, size := range []int{1, 100, maxHello} {
			var host recorder
			checker := &helloChecker{Stream: &host, check: func(name string) error {
				if name != "good.test" {
					return errors.New("refused")
				}
				return nil
			}}
			// The reader is wrapped so that the copy goes through the buffer.
			_, err := io.CopyBuffer(checker, struct{ io.Reader }{bytes.NewReader(c.data)}, make([]byte, size))
			passed, refused := err == nil && bytes.Equal(host.written.Bytes(), c.data), err != nil && host.written.Len() == 0
			if passed != c.passes || refused == c.passes {
				t.Errorf("%s in pieces of %d: the host has %d of %d bytes, and the error is %v",
					name, size, host.written.Len(), len(c.data), err)
			}
		}
	}
}

func FuzzAServerNameDoesNotDependOnWhatFollows(f *testing.F) {
	f.Add(helloFor("api.example.test"))
	f.Add([]byte(handshakeRecord))
	f.Fuzz(func(t *testing.T, data []byte) {
		early, unfinished := readServerName(data[:len(data)*9/10])
		name, err := readServerName(data)
		if unfinished == nil && (err != nil || name != early) {
			t.Errorf("the name is %q, and with more data %q and %v", early, name, err)
		}
	})
}
