package importer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin/logs"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// maxLine is ample for the largest run, and for any call, value or event in Base64.
	maxLine = 32 << 20
	// maxPayload is the most that a value of state or an event can have.
	maxPayload = 1 << 20
	// maxNumber leaves a key's version and an event's number room to grow.
	maxNumber = math.MaxInt64 / 2
)

// A lineError says what is wrong with one line of an export's data. eachLine adds where that is.
type lineError string

func (e lineError) Error() string { return string(e) }

func badLine(format string, args ...any) error { return lineError(fmt.Sprintf(format, args...)) }

// eachLine passes on the lines of a file, if the export has it.
func eachLine[T any](from *source, path string, visit func(T) error) error {
	if from.files[path] == nil {
		return nil
	}
	content, err := from.open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	lines := bufio.NewScanner(content)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var line T
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			return damaged("line %d of %s cannot be read (%.200v)", number, path, err)
		}
		err := visit(line)
		if bad, ok := errors.AsType[lineError](err); ok {
			return damaged("line %d of %s: %v", number, path, bad)
		} else if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return damaged("%s cannot be read (%v)", path, err)
	}
	return nil
}

// eachRow passes on the export's data as the store takes it. It runs twice: to check it all, and then to write it.
// Only the second time do the objects have their UIDs.
func (j *job) eachRow(visit func(store.Row) error) error {
	parts := []func(func(store.Row) error) error{j.eachEntry, j.eachEvent, j.eachPosition, j.eachCall, j.eachRun, j.eachLogBlock}
	for _, each := range parts {
		if err := each(visit); err != nil {
			return err
		}
	}
	return nil
}

func isKeyspace(name string) bool {
	return name != "" && len(name) <= 253 && utf8.ValidString(name) && !strings.ContainsAny(name, "/\x00")
}

func (j *job) eachEntry(visit func(store.Row) error) error {
	return eachLine(j.source, specfile.StateFile, func(e wire.StateEntry) error {
		if !isKeyspace(e.Keyspace) || e.Version < 1 || e.Version > maxNumber || len(e.Key)+len(e.Value) > maxPayload+64<<10 {
			return badLine("the key %.70q has a keyspace, a version or a size that no key can have", e.Key)
		}
		if e.Key == "" || e.Value == nil {
			j.unreadable = true
			return visit(store.UsedVersions{Keyspace: e.Keyspace, Highest: e.Version})
		}
		if !e.Expires.IsZero() && e.Expires.Unix() <= 0 {
			return badLine("the key %.70q has expired before 1970", e.Key)
		}
		return visit(store.Entry{Keyspace: e.Keyspace, Key: e.Key, Value: e.Value, Version: e.Version, Expires: e.Expires})
	})
}

func (j *job) eachEvent(visit func(store.Row) error) error {
	return eachLine(j.source, specfile.EventsFile, func(e wire.TopicEvent) error {
		if err := wire.CheckTopic(e.Topic); err != nil {
			return badLine("%v", err)
		}
		if e.Seq < 1 || e.Seq > maxNumber || e.Depth < 0 || len(e.Payload) > maxPayload || len(e.Type) > 1<<10 {
			return badLine("the event has a number, a depth or a size that no event can have")
		}
		e.Topic = j.topic(e.Topic)
		return visit(store.Event(e))
	})
}

// eachPosition leaves out the positions of triggers that were deleted before the export.
func (j *job) eachPosition(visit func(store.Row) error) error {
	return eachLine(j.source, specfile.PositionsFile, func(p wire.Position) error {
		switch {
		case min(p.Passed, p.Head, p.Retired) < 0 || max(p.Passed, p.Head, p.Retired) > maxNumber:
			return badLine("it has a number that no event or key can have")
		case p.Topic == "" && p.Keyspace != "" && !isKeyspace(p.Keyspace):
			return badLine("%.70q is no keyspace's name", p.Keyspace)
		case p.Topic == "":
			return visit(store.UsedVersions{Keyspace: p.Keyspace, Highest: p.Retired})
		}
		name := j.renamed[types.UID(p.Trigger)]
		trigger, _ := j.specs.byName[name].(*v1.MessageQueueTrigger)
		if trigger == nil || p.Topic != trigger.Spec.Topic && p.Topic != wire.OutboxPrefix+p.Trigger {
			return nil
		}
		return visit(store.Position{Topic: j.topic(p.Topic), Reader: string(j.uids[name]), Passed: p.Passed, Head: p.Head})
	})
}

// topic returns a topic's name in the new tenant. A trigger's outbox is named after its UID.
func (j *job) topic(name string) string {
	uid, isOutbox := strings.CutPrefix(name, wire.OutboxPrefix)
	if trigger, known := j.renamed[types.UID(uid)]; isOutbox && known {
		return wire.OutboxPrefix + string(j.uids[trigger])
	}
	return name
}

func (j *job) eachCall(visit func(store.Row) error) error {
	return eachLine(j.source, specfile.CallsFile, func(exported wire.ExportedCall) error {
		if e := exported.Envelope; e != nil {
			e.Namespace = j.name
			e.ReplyTopic = j.topic(e.ReplyTopic)
			e.FunctionVersionUID = j.versionUID(e.FunctionVersion, e.FunctionVersionUID)
		}
		c, lacksCredentials, err := j.RestoreCall(exported)
		if err != nil {
			return badLine("%v", err)
		}
		j.lacksCredentials = j.lacksCredentials || lacksCredentials
		return visit(c)
	})
}

func (j *job) eachRun(visit func(store.Row) error) error {
	return eachLine(j.source, specfile.RunsFile, func(exported wire.ExportedRun) error {
		exported.VersionUID = j.versionUID(exported.Version, exported.VersionUID)
		run, err := j.RestoreRun(exported)
		if err != nil {
			return badLine("%v", err)
		}
		return visit(run)
	})
}

// versionUID returns the UID that the version of a call or a run has now. One whose version had
// been deleted keeps the old UID, so that no later version of that name gets it.
func (j *job) versionUID(version, old string) string {
	name := objectName{"FunctionVersion", version}
	origin, known := j.specs.origins[name]
	if j.uids[name] == "" || known && old != "" && old != string(origin.UID) {
		return old
	}
	return string(j.uids[name])
}

func (j *job) eachLogBlock(visit func(store.Row) error) error {
	var failure error // the store's, as opposed to a fault of the line
	packer := logs.Packer{Emit: func(b store.LogBlock) error {
		failure = visit(b)
		return failure
	}}
	err := eachLine(j.source, specfile.LogsFile, func(line wire.ExportedLine) error {
		err := packer.Add(line)
		if err != nil && failure == nil {
			return badLine("%v", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return packer.Flush()
}
