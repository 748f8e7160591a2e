package driver

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/test/maven"
	"github.com/keelmq/keelmq/test/rocketmq"
)

//go:embed java/*.java spring/*.java grpcjava/*.java
var javaSources embed.FS

func (f Flavor) buildJava(dir string) (*exec.Cmd, error) {
	jars, err := f.Release.ClientClassPath()
	if err != nil {
		return nil, err
	}
	compileJars := jars
	switch f {
	case Java44: // the program also names calls that came later, and runs as long as no test makes them
		compileJars, err = rocketmq.V4.ClientClassPath()
	case Java55:
		var fastjson string
		fastjson, err = rocketmq.FastjsonClassPath()
		jars = classPath(jars, fastjson)
		compileJars = jars
	}
	if err != nil {
		return nil, err
	}
	args := []string{"Main"}
	if f.Binary {
		args = slices.Insert(args, 0, "-Drocketmq.serialize.type=ROCKETMQ")
	}
	return rocketmq.Java(dir, classPath("classes", jars), args...), javac(dir, compileJars, "java")
}

func buildSpring(dir string) (*exec.Cmd, error) {
	jars, err := maven.ClassPath("driver/spring", "spring")
	if err != nil {
		return nil, err
	}
	return rocketmq.Java(dir, classPath("classes", jars), "SpringMain"), javac(dir, jars, "spring")
}

// javac compiles the sources in folder, and those in "java" that they use, into the folder "classes" of dir.
func javac(dir, jars, folder string) error {
	sources, err := fs.Glob(javaSources, folder+"/*")
	if err = errors.Join(err, os.CopyFS(dir, javaSources)); err != nil {
		return err
	}
	cmd := exec.Command("javac", slices.Concat([]string{
		"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "--release", "25", "-proc:none",
		"-cp", jars, "-sourcepath", "java", "-d", "classes",
	}, sources)...)
	cmd.Dir = dir
	return compile(cmd)
}

func classPath(parts ...string) string { return strings.Join(parts, string(filepath.ListSeparator)) }
