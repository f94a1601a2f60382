package logs

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/logtag"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// A Packer turns the lines of an export back into blocks. The same lines always give the same blocks.
type Packer struct {
	// Emit takes each block once it is full.
	Emit func(store.LogBlock) error

	stream string
	block  block // has no content while there is none
	chunk  chunk // follows those in block
	number int   // of the last line
}

// Add takes the next line.
func (p *Packer) Add(line wire.ExportedLine) error {
	stream := strings.TrimSuffix(line.Function+"/"+line.Stream, "/")
	kind := strings.TrimPrefix(stream, line.Function)
	isNamed := line.Function == wire.ExecName || len(validation.IsDNS1123Subdomain(line.Function)) == 0
	if !isNamed || kind != "" && kind != failures && kind != refusals {
		return fmt.Errorf("%.70q is no function's log", stream)
	}
	at := line.Time.UnixNano()
	text := rawText(line.LogLine)
	instance, version := fmt.Sprintf("%.253s", line.Instance), fmt.Sprintf("%.253s", line.Version)
	open := p.block.content != nil && stream == p.stream
	follows := open && line.Number == p.number+1 && at > p.block.ended
	switch {
	case !follows || len(p.block.content)+len(p.chunk.text)+len(text) >= maxBlock-1024:
		endedBefore := at - 1
		if open {
			endedBefore = min(p.block.ended, endedBefore)
		}
		if err := p.Flush(); err != nil {
			return err
		}
		p.stream = stream
		p.block = newBlock(at, max(line.Number-1, 0), endedBefore)
		p.chunk = chunk{at, []byte(instance), []byte(version), text}
	case at == p.block.ended+1 && instance == string(p.chunk.instance) && version == string(p.chunk.version):
		p.chunk.text = append(append(p.chunk.text, '\n'), text...)
	default:
		p.block.add(p.chunk)
		p.chunk = chunk{at, []byte(instance), []byte(version), text}
	}
	p.block.ended = at
	p.number = line.Number
	return nil
}

// Flush emits the block that has been begun, if there is one.
func (p *Packer) Flush() error {
	if p.block.content == nil {
		return nil
	}
	p.block.add(p.chunk)
	full := p.block.stored(p.stream)
	p.block = block{}
	return p.Emit(full)
}

// rawText returns a line as a runtime would have written it.
func rawText(line wire.LogLine) []byte {
	// A byte that was no UTF-8 takes three in an export.
	text := strings.ReplaceAll(line.Text[:min(len(line.Text), 3*maxChunk)], "\n", " ")
	level := levelName(line.Level)
	if level == "info" {
		level = ""
	}
	if level != "" || line.RequestID != "" {
		text = logtag.Make(level, strings.ReplaceAll(fmt.Sprintf("%.240s", line.RequestID), "\n", " ")) + text
	}
	return []byte(text)
}
