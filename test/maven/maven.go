// Package maven resolves released jars into test/.cache.
package maven

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// ModuleDir returns the folder of the test module.
var ModuleDir = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/keelmq/keelmq/test").Output()
	if err != nil {
		return "", fmt.Errorf("find the test module: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
})

// running is held while Maven runs, since its local repository is not safe for concurrent use.
var running sync.Mutex

// ClassPath returns the dependencies of the pom.xml in a folder of the test module. args go to Maven,
// and name must differ whenever they do.
func ClassPath(folder, name string, args ...string) (string, error) {
	module, err := ModuleDir()
	if err != nil {
		return "", err
	}
	pomPath := filepath.Join(module, folder, "pom.xml")
	pom, err := os.ReadFile(pomPath)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(module, ".cache", fmt.Sprintf("%s-%08x", name, crc32.ChecksumIEEE(pom)))
	classPath := filepath.Join(dir, "*")

	running.Lock()
	defer running.Unlock()
	if _, err := os.Stat(dir); err == nil {
		return classPath, nil
	}
	partial := fmt.Sprintf("%s.%d", dir, os.Getpid())
	defer os.RemoveAll(partial)
	mvn := exec.Command("mvn", append(args, "--batch-mode", "--quiet", "--file", pomPath,
		"-DoutputDirectory="+partial, "validate", "dependency:copy-dependencies")...)
	mvn.Env = append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "+os.Getenv("MAVEN_OPTS")) // it starts in half the time
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("resolve %s of %s: %w\n%s", name, folder, err, out)
	}
	// Another test process may have got there first.
	if err := os.Rename(partial, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return classPath, nil
}
