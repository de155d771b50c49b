package native_test

import (
	"testing"

	"go.uber.org/goleak"
)

// Importing gnet starts the goroutines of a pool that netio never uses.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }
