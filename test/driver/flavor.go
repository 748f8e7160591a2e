package driver

import (
	"fmt"
	"os/exec"

	"github.com/keelmq/keelmq/test/rocketmq"
)

// Flavor is an official client library and the header encoding that it sends.
type Flavor struct {
	Name string
	// Release is set for the Java library.
	Release rocketmq.Release
	Binary  bool

	// grpcLanguage is set for the gRPC libraries, and grpcJavaVersion for those of Java.
	grpcLanguage    language
	grpcJavaVersion string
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
	// Java44 has no lite pull, namespaces or request-reply, and leaves the broker's name out of a delivery.
	Java44 = Flavor{Name: "java44", Release: rocketmq.V44}
	Java55 = Flavor{Name: "java55", Release: rocketmq.V55}
	// Spring is rocketmq-spring-boot-starter, and Cpp the C++ library under PyPI's "rocketmq". They have
	// producers, push consumers, and Apps that retry or keep order. Only Spring has transactions.
	// Neither reports assignments, and Cpp leaves out what the library does not tell: see python/driver.py.
	Spring = Flavor{Name: "spring"}
	Cpp    = Flavor{Name: "cpp"}

	// Defaults are the libraries as they come.
	Defaults = []Flavor{Go, Java4, Java5}
	All      = []Flavor{Go, Java4, Java5, Java4Binary, Java5Binary}
	// Others are the libraries that run only the everyday scenarios.
	Others = []Flavor{Go212, Java44, Java55, Spring, Cpp}
	// OverTLS are the libraries for clients whose Config has TLS.
	OverTLS = []Flavor{GoTLS, Java4, Java5}
)

// build makes the flavor's driver program in dir and returns the command that runs it.
func (f Flavor) build(dir string) (*exec.Cmd, error) {
	switch {
	case f.grpcLanguage != "":
		return f.buildGRPC(dir)
	case f == Cpp:
		return buildPython(dir)
	case f == Spring:
		return buildSpring(dir)
	case f.isJava():
		return f.buildJava(dir)
	}
	return f.buildGo(dir)
}

func (f Flavor) isJava() bool { return f.Release != rocketmq.Release{} }

func compile(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
