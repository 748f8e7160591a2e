package driver

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/keelmq/keelmq/test/delay"
	"github.com/keelmq/keelmq/test/maven"
	"github.com/keelmq/keelmq/test/rocketmq"
)

type language string

const (
	java   language = "java"
	golang language = "go"
	python language = "python"
	node   language = "node"
)

// The libraries of apache/rocketmq-clients, which speak gRPC. The versions of all but Java's are in
// go.mod, python/requirements-grpc.txt and grpcnode/package.json.
var (
	GRPCJava   = Flavor{Name: "java", grpcLanguage: java, grpcJavaVersion: "5.2.2"}
	GRPCJava50 = Flavor{Name: "java50", grpcLanguage: java, grpcJavaVersion: "5.0.8"}
	GRPCGo     = Flavor{Name: "golang", grpcLanguage: golang}
	GRPCPython = Flavor{Name: "python", grpcLanguage: python}
	GRPCNode   = Flavor{Name: "node", grpcLanguage: node}

	OverGRPC = []Flavor{GRPCJava, GRPCJava50, GRPCGo, GRPCPython, GRPCNode}
)

var errNotIsolated = errors.New("gRPC clients run only after delay.Isolate, since Python's connects a socket to a public address to learn its own")

// Download fetches all that keelmq, the gRPC flavors and Java55 need, so that they can start without a network.
func Download() error {
	module, err := maven.ModuleDir()
	if err != nil {
		return err
	}
	return errors.Join(
		compile(exec.Command("go", "list", "-C", module, "-deps", "./driver/grpcgo")),
		compile(exec.Command("go", "list", "-C", filepath.Dir(module), "-deps", "./cmd/keelmq")),
		failure(GRPCJava.grpcJars()), failure(GRPCJava50.grpcJars()), failure(grpcPython()), failure(nodeModules()),
		failure(Java55.Release.ClientClassPath()), failure(rocketmq.FastjsonClassPath()))
}

func failure(_ string, err error) error { return err }

func (f Flavor) grpcJars() (string, error) {
	return maven.ClassPath("driver/grpcjava", "grpc-"+f.grpcJavaVersion, "-Dclient.version="+f.grpcJavaVersion)
}

func grpcPython() (string, error) { return pythonWith("requirements-grpc.txt") }

func nodeModules() (string, error) {
	source, err := sourcePath("grpcnode")
	if err != nil {
		return "", err
	}
	dir, err := installOnce("node", filepath.Join(source, "package-lock.json"), func(dir string) error {
		npm := exec.Command("npm", "ci", "--omit=dev", "--ignore-scripts", "--engine-strict", "--no-audit", "--no-fund")
		npm.Dir = dir
		err := os.MkdirAll(dir, 0o755)
		for _, name := range []string{"package.json", "package-lock.json"} {
			err = errors.Join(err, os.Symlink(filepath.Join(source, name), filepath.Join(dir, name)))
		}
		return errors.Join(err, compile(npm))
	})
	return filepath.Join(dir, "node_modules"), err
}

func (f Flavor) buildGRPC(dir string) (*exec.Cmd, error) {
	source, err := sourcePath(map[language]string{
		golang: "grpcgo", python: "python/grpc_driver.py", node: "grpcnode/driver.mjs",
	}[f.grpcLanguage])
	if err != nil {
		return nil, err
	}
	if f.grpcLanguage != java {
		return f.Command(dir, source)
	}
	jars, err := f.grpcJars()
	if err != nil {
		return nil, err
	}
	fastjson, err := rocketmq.FastjsonClassPath()
	if err != nil {
		return nil, err
	}
	jars = classPath(jars, fastjson)
	return rocketmq.Java(dir, classPath("classes", jars), "GrpcMain"), javac(dir, jars, "grpcjava")
}

// Command returns a command that runs the program at the absolute path source with the flavor's gRPC library.
// dir gets what is built, and the library's logs.
func (f Flavor) Command(dir, source string) (*exec.Cmd, error) {
	if !delay.Isolated() {
		return nil, errNotIsolated
	}
	switch f.grpcLanguage {
	case java:
		jars, err := f.grpcJars()
		return rocketmq.Java(dir, jars, source), err
	case golang:
		module, err := maven.ModuleDir()
		if err != nil {
			return nil, err
		}
		program := filepath.Join(dir, "program")
		build := exec.Command("go", "build", "-o", program, source)
		build.Dir = module
		return at(dir, exec.Command(program)), compile(build)
	case python:
		interpreter, err := grpcPython()
		return at(dir, exec.Command(interpreter, source)), err
	case node:
		modules, err := nodeModules()
		if err != nil {
			return nil, err
		}
		// Node looks for packages beside a program, so both are linked into dir.
		program := filepath.Join(dir, "program.mjs")
		err = errors.Join(os.Symlink(modules, filepath.Join(dir, "node_modules")), os.Symlink(source, program))
		return at(dir, exec.Command("node", "--preserve-symlinks-main", program)), err
	}
	return nil, errors.New(f.Name + " is no gRPC library")
}
