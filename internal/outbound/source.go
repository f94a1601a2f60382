package outbound

import (
	"fmt"
	"strings"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A Source is whoever asks for a connection.
type Source struct {
	Tenant *tenant.Tenant
	// Function and Instance say whose log it is for. Function is empty for a build.
	Function, Instance string
	// Narrowed is what an exec or a sandbox has asked for in place of its tenant's rules, or nil.
	Narrowed *egress.Rules
	// IsBuild says that it gets no credential.
	IsBuild bool
	// Refused, if set, explains a refusal to the code's author. Without it, the Event does.
	Refused func(explanation string)
}

// Rules returns those that hold for the source now.
func (s Source) Rules() egress.Rules { return s.narrow(s.Tenant.Info().Egress) }

func (s Source) narrow(rules egress.Rules) egress.Rules {
	if s.Narrowed != nil {
		return s.Narrowed.Within(rules)
	}
	return rules
}

// GoesByName reports whether the source's connections to a canonical host must be made by Dial.
func (s Source) GoesByName(host string) bool {
	rules := s.Rules()
	return rules.HasName(host) || !s.IsBuild && rules.Resolves(host) && s.Tenant.Info().HasCredentialFor(host)
}

// Explain says why the source may not reach a place, given the rule that would allow it.
func (s Source) Explain(rule string) string {
	if s.Narrowed != nil {
		return fmt.Sprintf("this exec or sandbox has asked to reach only %s, of the tenant's %s", s.Narrowed, s.Tenant.Info().Egress)
	}
	return fmt.Sprintf("the tenant may reach %s. %s", s.Rules(), s.HowToAdd(rule))
}

// HowToAdd ends with the command, so that it can be copied to the end of the line.
func (s Source) HowToAdd(rule string) string {
	with := s.Tenant.Info().Egress.With(rule)
	if strings.Contains(with, "*") {
		with = "'" + with + "'"
	}
	return fmt.Sprintf("Its operator can add the rule %s with: kubectl annotate --overwrite namespace %s %s=%s",
		rule, s.Tenant.Name, v1.AnnotationEgress, with)
}
