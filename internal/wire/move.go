package wire

// TrailerMissing, after a volume of an export, says what that lacks.
const TrailerMissing = "Tenon-Missing"

// A Setup is what an administrator has given a tenant. An export lists it, and an import never grants it.
type Setup struct {
	Keys   []string         `json:"keys,omitempty" doc:"Each as NAME (ROLE), or only as (ROLE) unless an administrator has asked"`
	Limits map[string]Limit `json:"limits,omitempty" doc:"Those that differ from the server's"`
	Hosts  []string         `json:"hosts,omitempty"`
	Egress []string         `json:"egress,omitempty"`

	Credentials []string `json:"credentials,omitempty" doc:"Each as HOST:PORT (HEADER), without its value"`
}

// An Inventory is what an export needs to know beside a tenant's objects and rows.
type Inventory struct {
	Volumes       []string `json:"volumes,omitempty" doc:"The names of its volumes"`
	VolumesHidden bool     `json:"volumesHidden,omitempty" doc:"It is disabled on a cluster, so Tenon has no right to its volumes"`
	Setup         Setup    `json:"setup"`
	Paused        bool     `json:"paused,omitempty" doc:"It is paused, and nothing runs for it any more"`
}

// A Position is where a trigger stands in a topic, or else which versions a keyspace has used.
type Position struct {
	Topic   string `json:"topic,omitempty"`
	Trigger string `json:"trigger,omitempty" doc:"The UID of the topic's trigger"`
	Passed  int64  `json:"passed,omitempty" doc:"The last event that the trigger is done with"`
	Head    int64  `json:"head,omitempty" doc:"The topic's latest event"`

	Keyspace string `json:"keyspace,omitempty" doc:"Left out for the versions of keyspaces that have long been empty"`
	Retired  int64  `json:"retired,omitempty" doc:"The highest version of any key that is gone"`
}

// An ExportedLine is a line of a log as an export has it.
type ExportedLine struct {
	LogLine

	Stream  string `json:"stream,omitempty" enum:"failures,refusals" doc:"Left out for what the function has printed"`
	Version string `json:"version,omitempty" doc:"The function's version"`
}

// An ImportReport says what an import has brought, and what it has not.
type ImportReport struct {
	From       string         `json:"from" doc:"The name of the tenant that was exported"`
	Repeated   bool           `json:"repeated,omitempty" doc:"This export had been imported already, so nothing was written"`
	Counts     map[string]int `json:"counts" doc:"What the export has: objects by kind, and data by the names in a tenant's stores"`
	LeftBehind Setup          `json:"leftBehind" doc:"What the old tenant was given, and this one has not been"`
	Notes      []string       `json:"notes,omitempty" doc:"What else the export lacks, or has been changed"`
}
