package admin

// addResources adds the routes of each file of this package.
func (a api) addResources() {
	a.addAudit()
	a.addWebhooks()
	a.addTenants()
	a.addKeys()
	a.addSecrets()
	a.addFiles()
	a.addReleases()
	a.addFunctions()
	a.addExec()
	a.addSandboxes()
	a.addOutbound()
	a.addAliases()
	a.addRoutes()
	a.addTimers()
	a.addQueueTriggers()
	a.addAsync()
	a.addWorkflows()
	a.addState()
	a.addVolumes()
	a.addTopics()
	a.addLogs()
	a.addUsage()
	a.addExport()
	a.addImport()
}
