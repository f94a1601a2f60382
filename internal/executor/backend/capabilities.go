package backend

// Capabilities name the ways in which backends differ, so that no caller asks which backend it has.
type Capabilities struct {
	// Deployments says that the backend is a Deployer. Without it, the executor
	// scales newdeploy functions itself, from single instances.
	Deployments bool
	// Ingresses says that the backend runs on a cluster, where a route can ask for an Ingress.
	Ingresses bool
	// SlowStarts says that a start takes seconds. A cold start then waits for an
	// instance that its pool is starting, which is ready sooner than a new one.
	SlowStarts bool
	// ResolvesVariables says that the backend itself gives an instance those variables
	// of its Environment that come from Secrets, ConfigMaps and fields.
	ResolvesVariables bool
	// LogsOutOfMemory says that the backend writes to the log of an instance that ran out of memory.
	LogsOutOfMemory bool
	// Proxy says that an instance is told at its start to use a proxy, if its tenant has names or credentials.
	Proxy bool
	// Sleep says that its instances are Sleepers.
	Sleep bool

	// Revision is a digest of what the backend puts into every instance, such as its agent.
	// Adopted instances of another revision are replaced. It is "" if none outlives the server.
	Revision string
}
