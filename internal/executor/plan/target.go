package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/backend"
)

// A Target is what a function's instances should be made of.
type Target struct {
	Version     Version
	Function    *v1.Function
	Release     string          // the name of the FunctionVersion that Function stands for, if it does
	Environment *v1.Environment // nil for a container function
	Code        v1.Archive
	FileTime    time.Time         // of each file of the code
	Files       map[string][]byte // as backend.Load has them
	Variables   []backend.Variable
	TrustsCA    bool // its instances get their tenant's CA
}

// A Version changes when a Target does.
type Version struct {
	Objects  string // VersionPrefix, then a digest of the function, its environment and its code
	Data     string // a digest of its Secrets and ConfigMaps
	Revision string // the backend's, which changes with an upgrade of Tenon
}

// VolumeMark follows the VersionPrefix in the Objects of a function that has a volume. No digest has it.
const VolumeMark = "_"

// revisionMark comes before the Revision in a version's text. No digest has it.
const revisionMark = "."

// String is what an instance records of the target that it was made of.
func (v Version) String() string {
	if v.Revision == "" {
		return v.Objects + v.Data
	}
	return v.Objects + v.Data + revisionMark + v.Revision
}

// onlyRevisionDiffers reports whether two instances run the same code and data, but were made by different builds of Tenon.
func onlyRevisionDiffers(a, b string) bool {
	restOfA, revisionOfA, _ := strings.Cut(a, revisionMark)
	restOfB, revisionOfB, _ := strings.Cut(b, revisionMark)
	return restOfA == restOfB && revisionOfA != revisionOfB
}

// VersionPrefix begins the version of every instance of one Function object, and of
// no later Function of the same name.
func VersionPrefix(fn *v1.Function) string { return Digest(fn.UID)[:8] }

// Digest returns a short hash of values that came from JSON.
func Digest(parts ...any) string {
	text, err := json.Marshal(parts)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))[:16]
}
