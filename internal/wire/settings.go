package wire

// Settings are a function's, apart from its code. In a request, a setting that is left out stays as it is.
type Settings struct {
	Env          map[string]*string `json:"env,omitempty" maxProperties:"1000" doc:"Variables. Those not named stay, and null removes one"`
	Secrets      []string           `json:"secrets,omitempty" maxItems:"100" doc:"Secrets to add, whose values become variables and files"`
	UnsetSecrets []string           `json:"unsetSecrets,omitempty" maxItems:"100" doc:"Secrets to take away"`

	Style *string `json:"style,omitempty" enum:",fission,fetch,server,lambda,lambda-v1,program,static,workflow" doc:"How to call the code"`

	Command        *string `json:"command,omitempty" maxLength:"4096" doc:"A line for the shell that listens on $PORT. It makes a program"`
	ReleaseCommand *string `json:"releaseCommand,omitempty" maxLength:"4096" doc:"Runs once before new code takes calls"`

	Volume *string `json:"volume,omitempty" maxLength:"1024" doc:"A directory to keep for good. Empty takes it away, and leaves the data"`

	TimeoutSeconds      *int32  `json:"timeoutSeconds,omitempty" minimum:"0" doc:"The time allowed for one call. 0 means 60"`
	IdleTimeoutSeconds  *int32  `json:"idleTimeoutSeconds,omitempty" minimum:"0" doc:"How long an unused instance stays awake"`
	MaxInstances        *int32  `json:"maxInstances,omitempty" minimum:"0" doc:"The most instances at a time. 0 means 500"`
	MinInstances        *int32  `json:"minInstances,omitempty" minimum:"0" doc:"Instances that are kept loaded, called or not"`
	RequestsPerInstance *int32  `json:"requestsPerInstance,omitempty" minimum:"0" doc:"The most calls in one instance at a time. 0 means 1, or for an app until it is busy"`
	Memory              *string `json:"memory,omitempty" example:"256Mi" doc:"The limit of each instance. Empty means the tenant's"`

	Async *AsyncSettings `json:"async,omitempty"`
	State *StateSettings `json:"state,omitempty"`
}

// AsyncSettings say how a function's async calls are retried, and who is told of their end.
type AsyncSettings struct {
	MaxAttempts    *int32  `json:"maxAttempts,omitempty" minimum:"1" maximum:"20" doc:"Attempts at a call, the first included"`
	MaxAge         *string `json:"maxAge,omitempty" example:"6h" doc:"How long after its acceptance a call is given up"`
	OnSuccess      *string `json:"onSuccess,omitempty" doc:"A function, or FUNCTION:ALIAS, to tell of each success. Empty for none"`
	OnFailure      *string `json:"onFailure,omitempty" doc:"A function, or FUNCTION:ALIAS, to tell of each dead letter. Empty for none"`
	OnSuccessTopic *string `json:"onSuccessTopic,omitempty" doc:"A topic to tell in place of onSuccess"`
	OnFailureTopic *string `json:"onFailureTopic,omitempty" doc:"A topic to tell in place of onFailure"`
}

// StateSettings give a function keys and values that outlast its instances.
type StateSettings struct {
	Enabled       *bool   `json:"enabled,omitempty" doc:"False takes the state away from the function, and leaves the data"`
	Keyspace      *string `json:"keyspace,omitempty" doc:"Functions can share one. By default it has the function's name"`
	MaxKeys       *int64  `json:"maxKeys,omitempty" minimum:"0"`
	MaxValueBytes *int64  `json:"maxValueBytes,omitempty" minimum:"0"`
	TTL           *string `json:"ttl,omitempty" example:"24h" doc:"How long a key lasts if its write does not say"`
	StickySource  *string `json:"stickySource,omitempty" enum:",header,queryparam" doc:"Where the value is that chooses an instance"`
	StickyName    *string `json:"stickyName,omitempty" doc:"The name of that header or parameter"`
}
