package serve

import (
	"regexp"
	"strings"

	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
)

// clientExports returns the shell commands after which the CLI reaches nodes with these options.
func clientExports(nameServers []string, o *node.Options, secretPath string) (lines []string) {
	export := func(name, value string) { lines = append(lines, "export "+name+"="+shellWord(value)) }
	export("NAMESRV_ADDR", strings.Join(nameServers, ";"))
	if o.Admin.IsSet() {
		export(envName("access-key"), o.Admin.AccessKey)
		export(envName("secret-file"), secretPath)
	}
	switch {
	case o.Mode() == secure.Disabled:
	case o.TLSCAFile != "":
		export(envName("tls-ca-file"), o.TLSCAFile)
	default:
		export(envName("tls"), "true")
	}
	return lines
}

func consoleURL(n site, mode secure.Mode) string {
	if mode == secure.Disabled {
		return "http://" + n.http + "/"
	}
	return "https://" + n.http + "/"
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes text for a POSIX shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
