package e2e_test

import "testing"

func TestStandaloneGuideToWorkflows(t *testing.T) {
	text, flags := readGuide(t, "customer/workflows.md")
	p := suite.Dedicated(t, flags...)
	const example = "examples/order/order.mjs"
	p.WriteFiles(map[string]string{example: cliReadFile(t, suite.Root, example)})
	followGuide(t, p, text)
}
