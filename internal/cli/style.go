package cli

import (
	"fmt"
	"slices"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

const styleUsage = "how to call the code: fission, fetch, server, lambda, lambda-v1, program, static or workflow " +
	"(default: an app or a workflow is recognised, and all else is fission)"

func styles() []string {
	return []string{
		string(v1.StyleFission), string(v1.StyleFetch), string(v1.StyleServer), string(v1.StyleLambda),
		string(v1.StyleLambdaV1), string(v1.StyleProgram), string(v1.StyleStatic), string(v1.StyleWorkflow),
	}
}

func setStyle(fn *v1.Function, style string) error {
	fn.Spec.Style = v1.Style(style)
	if style != "" && !slices.Contains(styles(), style) {
		return fmt.Errorf("--style is %q; choose fission, fetch, server or lambda, or lambda-v1, program, static or workflow", style)
	}
	return nil
}
