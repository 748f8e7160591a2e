// Package rocketmq runs Apache RocketMQ's own Java programs, from jars that Maven resolves into test/.cache.
//
// Left alone, those programs ask a public address server for name servers and advertise the machine's own
// IP. Here each one is always given its name servers and a loopback address.
package rocketmq

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Release is a RocketMQ release.
type Release struct {
	// Client is the version of the client library and mqadmin, Server that of the name server and broker.
	Client, Server string
}

var (
	// V4 has servers one patch older than its client: those of 4.9.8 are not to be had through Maven.
	V4 = Release{Client: "4.9.8", Server: "4.9.7"}
	V5 = Release{Client: "5.3.3", Server: "5.3.3"}

	Releases = []Release{V4, V5}
)

// ClientClassPath returns the class path of the client library and mqadmin.
func (r Release) ClientClassPath() (string, error) { return resolve("client", r.Client) }

func (r Release) serverClassPath() (string, error) { return resolve("server", r.Server) }

var packageDir = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/keelmq/keelmq/test/rocketmq").Output()
	if err != nil {
		return "", fmt.Errorf("find package rocketmq: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
})

// maven is held while Maven runs, since its local repository is not safe for concurrent use.
var maven sync.Mutex

func resolve(profile, version string) (string, error) {
	pkg, err := packageDir()
	if err != nil {
		return "", err
	}
	pomPath := filepath.Join(pkg, "pom.xml")
	pom, err := os.ReadFile(pomPath)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(pkg, "..", ".cache", fmt.Sprintf("%s-%s-%08x", profile, version, crc32.ChecksumIEEE(pom)))
	classPath := filepath.Join(dir, "*")

	maven.Lock()
	defer maven.Unlock()
	if _, err := os.Stat(dir); err == nil {
		return classPath, nil
	}
	partial := fmt.Sprintf("%s.%d", dir, os.Getpid())
	defer os.RemoveAll(partial)
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", "--file", pomPath, "-P", profile,
		"-Drocketmq.version="+version, "-DoutputDirectory="+partial, "dependency:copy-dependencies")
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("resolve RocketMQ %s %s: %w\n%s", profile, version, err, out)
	}
	// Another test process may have got there first.
	if err := os.Rename(partial, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return classPath, nil
}

// Java returns a command for a JVM that starts fast and stays small, and that keeps its logs and other
// files under home. args are further JVM options, the main class and its arguments.
func Java(home, classPath string, args ...string) *exec.Cmd {
	cmd := exec.Command("java", slices.Concat([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto", "-Xms64m", "-Xmx512m",
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"-Dfile.encoding=UTF-8", "-Duser.home=" + home, "-Drocketmq.home.dir=" + home, "-cp", classPath,
	}, args)...)
	cmd.Dir = home
	return cmd
}

// makeHome creates a folder with the logging configuration that a 4.x program refuses to start without.
func makeHome(home, program string) error {
	const logback = `<configuration>
  <appender name="err" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder><pattern>%d %p %m%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="err"/></root>
</configuration>
`
	conf := filepath.Join(home, "conf")
	if err := os.MkdirAll(conf, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(conf, "logback_"+program+".xml"), []byte(logback), 0o644)
}
