package perf

import (
	"testing"

	"github.com/keelmq/keelmq/internal/procs/procstest"
)

func TestMain(m *testing.M) { procstest.Main(m) }
