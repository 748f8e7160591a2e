package perf

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
)

// scaleConsoleSteps are the requests behind the console's pages, and a scrape.
var scaleConsoleSteps = []scaleStep{
	page(fixed, "api/node"),
	page(fixed, "api/members"),
	page(linear, "api/overview"),
	page(linear, "api/queues?topic="+wideTopic),
	page(linear, "api/groups"),
	page(linear, "api/group?group="+wideGroup),
	page(fixed, "api/pending"),
	page(fixed, "api/messages?by=key&value=key-7&topic="+wideTopic),
	page(fixed, "api/dead-letters?group="+wideGroup),
	page(linear, "api/reset?to=1h&group="+wideGroup+"&topic="+wideTopic),
	page(linear, "metrics"),
}

var scaleCommandSteps = []scaleStep{
	command(fixed, true, "status"),
	command(fixed, true, "member list"),
	command(linear, true, "topic list"),
	command(linear, true, "topic describe "+wideTopic),
	command(fixed, false, "topic create extra"),
	command(fixed, false, "topic update extra --queues 16 --yes"),
	command(fixed, false, "group create extra"),
	command(linear, true, "group list"),
	command(linear, true, "group describe "+wideGroup),
	command(linear, false, "group reset "+wideGroup+" "+wideTopic+" --to earliest --yes"),
	command(fixed, true, "message "+wideTopic+" --key key-7"),
	command(fixed, true, "pending"),
	command(fixed, true, "dlq list "+wideGroup),
	command(linear, false, "dlq redrive "+wideGroup+" --yes"),
	{"keelmq consume", linear, func(r *scaleRig) { r.consumeAll() }, false},
	{"keelmq consume as a group", linear, func(r *scaleRig) { r.consumeAll("--group", "extra") }, false},
	{"keelmq send", linear, func(r *scaleRig) { r.ask(strings.Repeat("a line\n", int(r.queues())), "send", wideTopic) }, false},
	{"keelmq backup", linear, func(r *scaleRig) { r.ask("", "backup", r.backup) }, false},
	{"keelmq restore", linear, func(r *scaleRig) { r.keelmq("", "restore", r.backup, "--data", r.restored, "--id", "n0") }, false},
	{"keelmq verify", linear, func(r *scaleRig) { r.keelmq("", "verify", r.restored) }, true},
	{"keelmq dump", linear, func(r *scaleRig) { r.keelmq("", "dump", r.restored) }, true},
}

func page(work float64, path string) scaleStep {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, "api/"), "?")
	return scaleStep{"GET " + name, work, func(r *scaleRig) {
		request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.leader.HTTPAddr+"/"+path, nil)
		require.NoError(r, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(r, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(r, err)
		require.Equal(r, http.StatusOK, response.StatusCode, "%s: %.200s", path, body)
	}, true}
}

func command(work float64, repeatable bool, line string) scaleStep {
	name, _, _ := strings.Cut(line, " --")
	return scaleStep{"keelmq " + name, work, func(r *scaleRig) { r.ask("", strings.Fields(line)...) }, repeatable}
}

// ask runs a command against the group.
func (r *scaleRig) ask(input string, args ...string) []byte {
	return r.keelmq(input, append(args, "--namesrv", r.leader.NamesrvAddr)...)
}

func (r *scaleRig) keelmq(input string, args ...string) []byte {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(r.Context(), procstest.Binary(r), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	output, err := cmd.Output()
	require.NoError(r, err, "keelmq %q: %s", args, &complaints)
	return output
}

func (r *scaleRig) consumeAll(flags ...string) {
	lines := bytes.Count(r.ask("", append([]string{"consume", wideTopic}, flags...)...), []byte("\n"))
	require.GreaterOrEqual(r, int64(lines), 20*r.queues())
}
