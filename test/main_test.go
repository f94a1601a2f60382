// Package e2e_test tests the built program from outside, standalone or on a
// cluster. Package platform says how.
package e2e_test

import (
	"os"
	"testing"

	"github.com/tenon-faas/tenon/test/internal/platform"
)

var suite platform.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }
