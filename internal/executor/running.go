package executor

// An Instance is one that holds a function's code.
type Instance struct {
	Function string `json:"function"`
	ID       string `json:"id"`
	State    string `json:"state"` // Idle, Busy, Serving (for one that is shared), Asleep or Draining
}

// Running is what a tenant has running.
type Running struct {
	Instances []Instance // the sleepers too
	Asleep    int
	Starting  int
	Warm      int // empty instances
}

// Running returns what a namespace has running.
func (e *Executor) Running(namespace string) (running Running) {
	s := e.tenants.Get(namespace)
	if s == nil {
		return running
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		running.Warm += len(p.Warm)
	}
	for _, f := range s.state.Functions {
		name := f.Grant.Function
		running.Starting += f.Starting
		running.Asleep += f.Sleepers()
		for _, inst := range f.Instances {
			running.Instances = append(running.Instances, Instance{Function: name, ID: inst.ID, State: inst.Activity()})
		}
		for _, endpoint := range f.Workload.Endpoints {
			running.Instances = append(running.Instances, Instance{Function: name, ID: endpoint.ID, State: "Serving"})
		}
	}
	return running
}

// Holds counts what the backend runs for the namespace, and what is kept here to that end.
func (e *Executor) Holds(namespace string) map[string]int {
	holds := map[string]int{"commands": 0, "sandboxes": 0, "watches": 0, "timers": 0, "cacheEntries": 0, "metricSeries": 0}
	running := e.Running(namespace)
	holds["instances"] = len(running.Instances) - running.Asleep + running.Starting + running.Warm
	holds["sleepers"] = running.Asleep
	if s := e.tenants.Get(namespace); s != nil {
		holds["timers"] = s.plans.Timers() + s.refills.Timers() + s.reports.Timers() + s.deploys.Timers()
		s.mu.Lock()
		holds["sandboxes"] = s.sandboxes
		holds["commands"] = s.state.Commands - s.sandboxes
		for _, use := range s.state.Volumes {
			holds["commands"] += use.Commands
		}
		holds["watches"] = len(s.data)
		holds["cacheEntries"] = len(s.state.Functions) + len(s.pools)
		holds["metricSeries"] = len(s.histories)
		s.mu.Unlock()
	}
	for kind, n := range e.opts.Backend.Holds(namespace) {
		holds[kind] += n
	}
	return holds
}
