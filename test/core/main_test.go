package core

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

func TestMain(m *testing.M) { procstest.Main(m) }

func connect(t testing.TB, g *procs.Group) *client.Client {
	c, err := client.Connect(t.Context(), strings.Join(g.NameServers(), ";"), client.WithTimeout(time.Minute))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}
