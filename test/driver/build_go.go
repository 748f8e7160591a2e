package driver

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/keelmq/keelmq/test/maven"
)

const goLibrary = "github.com/apache/rocketmq-client-go/v2"

func (f Flavor) buildGo(dir string) (*exec.Cmd, error) {
	module, err := maven.ModuleDir()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	var flags []string
	if f == Go212 {
		modFile, err := replaceGoLibrary(module, dir, "v2.1.2")
		if err != nil {
			return nil, err
		}
		flags = []string{"-tags=v212", "-mod=mod", "-modfile=" + modFile}
	}
	program := filepath.Join(dir, "godriver")
	build := exec.Command("go", slices.Concat([]string{"build", "-o", program}, flags, []string{"./driver/godriver"})...)
	build.Dir = module
	cmd := exec.Command(program)
	// The library keeps a broadcast consumer's offsets under HOME.
	cmd.Env = append(os.Environ(), "HOME="+dir)
	return cmd, compile(build)
}

// replaceGoLibrary writes into dir a copy of the module's go.mod that has another version of the library,
// and returns its path. A second go.mod in the repository would have to follow each change of the first.
func replaceGoLibrary(module, dir, version string) (string, error) {
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(module, name))
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return "", err
		}
	}
	modFile := filepath.Join(dir, "go.mod")
	return modFile, compile(exec.Command("go", "mod", "edit", "-replace="+goLibrary+"="+goLibrary+"@"+version, modFile))
}
