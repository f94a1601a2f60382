package platform

import "errors"

// newCluster returns the Tenon that the chart has installed on the test cluster.
func newCluster(*Suite) (Installation, error) {
	return nil, errors.New("the suite cannot run on a cluster yet; unset TENON_TEST_CLUSTER")
}
