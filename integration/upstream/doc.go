// Package upstream runs the test suites of franz-go and kafka-go against the broker.
//
// They are built from the module cache, and expect fixed ports. So each runs with its
// brokers in a network namespace that has only loopback, which takes Linux, unshare and ip.
// leftout_test.go lists every test that does not count, with the reason.
//
// KGO_TEST_RECORDS sets the size of franz-go's ETL tests, 500,000 by default.
package upstream
