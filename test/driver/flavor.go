package driver

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/keelmq/keelmq/test/rocketmq"
)

// Flavor is an official client library and the header encoding that it sends.
type Flavor struct {
	Name string
	// Release is unset for Go.
	Release rocketmq.Release
	Binary  bool
}

// The Go client always sends JSON headers.
var (
	Go          = Flavor{Name: "go"}
	Java4       = Flavor{Name: "java4", Release: rocketmq.V4}
	Java5       = Flavor{Name: "java5", Release: rocketmq.V5}
	Java4Binary = Flavor{Name: "java4-binary", Release: rocketmq.V4, Binary: true}
	Java5Binary = Flavor{Name: "java5-binary", Release: rocketmq.V5, Binary: true}
	// GoTLS is a program of its own, since the library's TLS option holds for a whole process.
	GoTLS = Flavor{Name: "go-tls"}
	// GoSigned is another, since all of a process's traces go to one cluster under one account.
	GoSigned = Flavor{Name: "go-signed"}
	// Go212 is the library's newest tag. The other Go flavors are the commit of master that go.mod names.
	Go212 = Flavor{Name: "go212"}

	// Defaults are the libraries as they come.
	Defaults = []Flavor{Go, Java4, Java5}
	All      = []Flavor{Go, Java4, Java5, Java4Binary, Java5Binary}
	// OverTLS are the libraries for clients whose Config has TLS.
	OverTLS = []Flavor{GoTLS, Java4, Java5}
)

func (f Flavor) isGo() bool { return f.Release == rocketmq.Release{} }

//go:embed java/*.java
var javaSources embed.FS

// build compiles the flavor's driver program into dir and returns the command that runs it.
func (f Flavor) build(dir string) (*exec.Cmd, error) {
	if f.isGo() {
		return f.buildGo(dir)
	}

	jars, err := f.Release.ClientClassPath()
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, javaSources); err != nil {
		return nil, err
	}
	sources, err := fs.Glob(javaSources, "java/*")
	if err != nil {
		return nil, err
	}
	javac := exec.Command("javac", slices.Concat([]string{
		"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-cp", jars, "-d", "classes",
	}, sources)...)
	javac.Dir = dir
	args := []string{"Driver"}
	if f.Binary {
		args = slices.Insert(args, 0, "-Drocketmq.serialize.type=ROCKETMQ")
	}
	return rocketmq.Java(dir, "classes"+string(filepath.ListSeparator)+jars, args...), compile(javac)
}

func compile(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
