// Package rocketmq runs Apache RocketMQ's own Java programs, from jars that Maven resolves into test/.cache.
//
// Left alone, those programs ask a public address server for name servers and advertise the machine's own
// IP. Here each one is always given its name servers and a loopback address.
package rocketmq

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/keelmq/keelmq/test/maven"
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

	// V44 is the oldest client that is tested. Its servers are not.
	V44 = Release{Client: "4.4.0"}
	// V55 is the newest release, and the one whose proxy is run.
	V55 = Release{Client: "5.5.1", Server: "5.5.1"}

	Releases = []Release{V4, V5}
)

// ClientClassPath returns the class path of the client library and mqadmin.
func (r Release) ClientClassPath() (string, error) { return resolve("client", r.Client) }

// ServerClassPath returns the class path of the name server and broker, and for V55 of the proxy too.
func (r Release) ServerClassPath() (string, error) {
	if r == V55 {
		return resolve("proxy", r.Server)
	}
	return resolve("server", r.Server)
}

// FastjsonClassPath returns the class path of a JSON library that clients before 5.5 bring along.
func FastjsonClassPath() (string, error) { return resolve("fastjson", "1.2.83") }

func resolve(profile, version string) (string, error) {
	return maven.ClassPath("rocketmq", profile+"-"+version, "-P", profile, "-Drocketmq.version="+version)
}

// quick makes a JVM start fast and stay small.
var quick = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xms64m", "-Xmx512m"}

// Java is a JVM that starts fast and stays small.
func Java(home, classPath string, args ...string) *exec.Cmd {
	return JVM(home, classPath, slices.Concat(quick, args)...)
}

// JVM returns a command for a JVM that keeps its logs and other files under home.
// args are JVM options, the main class and its arguments.
func JVM(home, classPath string, args ...string) *exec.Cmd {
	cmd := exec.Command("java", slices.Concat([]string{
		"-XX:-UsePerfData",
		// Without these two, Java prints warnings, and Netty turns to slower buffers.
		"--enable-native-access=ALL-UNNAMED",
		"--sun-misc-unsafe-memory-access=allow",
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
