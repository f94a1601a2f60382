package process

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/outbound"
)

// A handover is a pair of sockets, over which the helper sends what it has made.
// It is zero if there is nothing to send.
type handover struct {
	ours    *net.UnixConn
	theirs  *os.File
	machine network.Machine
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours := os.NewFile(uintptr(fds[0]), "ours")
	theirs := os.NewFile(uintptr(fds[1]), "theirs")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// connPair returns the two ends of a connection within this process.
func connPair() (near, far *net.UnixConn, err error) {
	near, file, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer file.Close() // far has a copy
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return near, conn.(*net.UnixConn), nil
}

func (h handover) close() {
	if h.ours != nil {
		_ = h.ours.Close()
		_ = h.theirs.Close()
	}
}

// receive returns io.EOF if the helper has ended without sending.
func (h handover) receive() ([]*os.File, error) {
	control := make([]byte, syscall.CmsgSpace(2*4)) // two descriptors at most
	_, n, _, _, err := h.ours.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the server has no descriptor left")
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil, errors.New("the server has no descriptor left")
	}
	var files []*os.File
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "handed over"))
	}
	return files, nil
}

// takeOver takes the network device and the scratch space from a helper that has started.
func (s *sandbox) takeOver(h handover) (err error) {
	defer h.close()
	_ = h.theirs.Close() // so that the helper's end is seen
	var files []*os.File
	if s.walls.network {
		files, err = h.receive()
		if err == nil {
			s.connect(files, h.machine)
		}
	}
	if s.walls.scratch && err == nil {
		files, err = h.receive()
		if err == nil {
			s.scratch.Store(files[0])
		}
	}
	if errors.Is(err, io.EOF) {
		return nil // its exit and its output say why
	}
	return err
}

// connect serves the sandbox's network, given the descriptors of a confine.Network.
func (s *sandbox) connect(files []*os.File, machine network.Machine) {
	options := network.Options{
		Device: files[0], Machine: machine, Source: s.source, Dialer: s.backend.outbound,
		Hold:    func() func() { return s.backend.hold(s.tenant.Load().Name) },
		Refused: s.reportRefusal,
		Advise:  s.advise,
	}
	if len(files) > 1 {
		options.Resets = files[1]
	}
	if !s.builds.Load() {
		options.Gateway = s.dialGateway
	}
	s.network.Store(network.Start(s.ctx, options))
	s.network.Load().Recheck() // a connection may have been made just as the rules changed
}

// source says who the sandbox's connections are from.
func (s *sandbox) source() outbound.Source {
	from := outbound.Source{
		Tenant: s.tenant.Load().Tenant, Instance: s.id, Narrowed: s.narrowed.Load(), IsBuild: s.builds.Load(), Refused: s.advise,
	}
	if function := s.function.Load(); function != nil {
		from.Function = *function
	}
	return from
}
