package serve

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/node"
)

const envPrefix = "KEELMQ_"

func envName(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// translateOwn takes the keys that are keelmq's: a flag under the name of its
// variable. Paths start at the file's folder, so that the folder can be moved.
func (b *brokerConf) translateOwn(dir string) {
	defaults := node.DefaultOptions()
	for _, flag := range flags(&defaults) {
		name := flag.Names()[0]
		if name == "config" || name == "check" {
			continue
		}
		value := b.text(envName(name))
		if value != "" && (name == "data" || strings.HasSuffix(name, "-file")) && !filepath.IsAbs(value) {
			value = filepath.Join(dir, value)
		}
		b.set(name, envName(name), value)
	}
	for _, lower := range slices.Sorted(maps.Keys(b.unread)) {
		if key := b.unread[lower].key; strings.HasPrefix(strings.ToUpper(key), envPrefix) {
			b.fault("%s%q is no setting of keelmq serve", b.lineOf(key), key)
		}
	}
}

// configuration is what the files of --config leave to be said or checked.
type configuration struct {
	notes []string
	// demand is the file and key, if any, that ask for access control.
	demand string
	// origins is the file, line and key of each flag that a file has set.
	origins map[string]string
	// fallbacks is those of the last file that has any.
	fallbacks map[string]string
}

// ConfigFlag returns --config.
func ConfigFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "config", Aliases: []string{"c"}, Usage: "a `file` of settings: one from keelmq init, or a RocketMQ broker.conf"}
}

// ApplyConfig is for another command with ConfigFlag. It reads the files as serve does, for the flags that the two share.
func ApplyConfig(c *cli.Context) error { return new(configuration).apply(c) }

// apply sets the flags that the files imply and that are not set already. Of two files, the later counts.
func (conf *configuration) apply(c *cli.Context) error {
	*conf = configuration{origins: map[string]string{}}
	for _, path := range slices.Backward(c.StringSlice("config")) {
		if err := conf.applyFile(c, path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for flag, value := range conf.fallbacks {
		if isOpen(c, flag) {
			if err := c.Set(flag, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOpen reports whether the command has a flag, and nothing has set it yet.
func isOpen(c *cli.Context, flag string) bool {
	return !c.IsSet(flag) && slices.ContainsFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == flag })
}

func (conf *configuration) applyFile(c *cli.Context, path string) error {
	file, err := readBrokerConf(path)
	if err != nil {
		return err
	}
	if c.IsSet("broker-addr") && file.derivedAdvertise { // the file's port may not be listened on any more
		delete(file.flags, "advertise")
	}
	for flag, value := range file.flags {
		if isOpen(c, flag) {
			if err := c.Set(flag, value); err != nil {
				return fmt.Errorf("%s%q, for --%s: %w", file.lineOf(file.keys[flag]), value, flag, err)
			}
			conf.origins[flag] = path + ": " + file.lineOf(file.keys[flag]) + file.keys[flag]
		}
	}
	if conf.fallbacks == nil {
		conf.fallbacks = file.fallbacks
	}
	if conf.notes = append(conf.notes, file.notes...); file.demand != "" {
		conf.demand = path + ": " + file.demand
	}
	return nil
}

var faultyFlag = regexp.MustCompile(`(?m)^--[a-z-]+`)

// locate starts each fault that names a flag from a file with its place there.
func (conf *configuration) locate(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(faultyFlag.ReplaceAllStringFunc(err.Error(), func(flag string) string {
		if origin, ok := conf.origins[flag[2:]]; ok {
			return origin + ", as " + flag
		}
		return flag
	}))
}

// locating makes the flags that parse their own text do the same.
func (conf *configuration) locating(flags []cli.Flag) []cli.Flag {
	for _, flag := range flags {
		if f, ok := flag.(*cli.StringFlag); ok && f.Action != nil {
			parse := f.Action
			f.Action = func(c *cli.Context, value string) error { return conf.locate(parse(c, value)) }
		}
	}
	return flags
}

// check refuses to run with less protection than a file asks for, also on loopback.
func (conf *configuration) check(o *node.Options) error {
	switch {
	case conf.demand == "":
		return nil
	case o.AllowAnonymous:
		return fmt.Errorf("%s asks for access control, which --allow-anonymous would undo: remove one of the two", conf.demand)
	case !o.Admin.IsSet():
		return fmt.Errorf(`%s asks for access control, and the node has no credentials: run "keelmq init" to make them, `+
			`and give its file with another -c before this one`, conf.demand)
	}
	return nil
}
