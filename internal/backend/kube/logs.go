package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// logBacklog is the most lines that are read of what a pod wrote before it was followed.
const logBacklog = 10_000

// followLog copies the log of a pod's main container to output, which may be
// nil, until the pod or ctx ends.
func (s *stay) followLog(ctx context.Context, name string, output func(string) io.WriteCloser) {
	pod := s.pods.get(name)
	if output == nil || pod == nil {
		return
	}
	w := output(name)
	defer w.Close()
	options := corev1.PodLogOptions{Container: pod.Annotations[annotationMain], Follow: true, Timestamps: true, TailLines: new(int64(logBacklog))}
	var last time.Time
	for delay := 250 * time.Millisecond; ; delay = min(2*delay, 30*time.Second) {
		if stream, err := s.logs.Pods(s.t.Name).GetLogs(name, &options).Stream(ctx); err == nil {
			if newest := copyLog(w, stream, last); newest.After(last) {
				last, options.SinceTime, delay = newest, &metav1.Time{Time: newest}, 250*time.Millisecond
			}
			_ = stream.Close() // it has been read
		}
		if !pause(ctx, delay) {
			return
		}
	}
}

// copyLog copies the lines that are stamped later than after, without their
// stamps, and returns the latest stamp. The kubelet can resume a log only from a
// whole second, so it repeats lines.
func copyLog(w io.Writer, stream io.Reader, after time.Time) time.Time {
	newest, lines := after, bufio.NewReader(stream)
	for wanted, continued := false, false; ; {
		line, err := lines.ReadSlice('\n')
		if !continued {
			stamp, text, _ := bytes.Cut(line, []byte(" "))
			at, _ := time.Parse(time.RFC3339Nano, string(stamp)) // zero for the kubelet's own complaints
			if at.After(newest) {
				newest = at
			}
			line, wanted = text, at.After(after)
		}
		if wanted {
			_, _ = w.Write(line) // a log that cannot be kept is dropped
		}
		if continued = errors.Is(err, bufio.ErrBufferFull); err != nil && !continued {
			return newest
		}
	}
}
