//go:build release

// Package release installs Lockstep as users do, from a tagged copy of this tree, and follows the README.
// It needs git, tar, goreleaser and the bash-completion package, and reaches no host.
package release

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

const (
	module = "github.com/lockstep/lockstep"
	tag    = "v0.0.99"
)

func TestRelease(t *testing.T) {
	origin, env := publish(t)
	in := func(t *testing.T, dir string) harness.Shell {
		home := t.TempDir()
		return harness.Shell{T: t, Dir: dir, Env: env}.With("HOME="+home, "XDG_CACHE_HOME="+home, "GOBIN="+filepath.Join(home, "bin"),
			"PATH="+filepath.Join(home, "bin")+":"+os.Getenv("PATH"))
	}
	clone := func(t *testing.T) harness.Shell {
		sh := in(t, t.TempDir())
		sh.Run("git", "clone", "--quiet", "https://"+module, ".")
		return sh
	}

	t.Run("from an archive", func(t *testing.T) {
		archive := buildArchive(clone(t))
		sh := in(t, t.TempDir())
		sh.Run("tar", "-xzf", archive, "--strip-components=1")
		wantInstalled(sh, sh.Dir)
		wantCompletion(sh)

		harness.WantPhrases(t, read(t, sh.Dir, "THIRD_PARTY_NOTICES.txt"), "The Go Authors", "go.etcd.io/etcd/server/v3@", "Open Font License", "the dashboard")
		harness.WantPhrases(t, read(t, sh.Dir, "LICENSE"), "Apache License")
		harness.WantPhrases(t, read(t, sh.Dir, "docs", "tutorial.md"), "coord run")
		jobs, _ := filepath.Glob(filepath.Join(origin, "examples", "*.yaml"))
		for _, job := range jobs {
			sh.Run("./coord", "check", filepath.Join("examples", filepath.Base(job)))
		}
	})

	t.Run("from a git URL", func(t *testing.T) {
		sh := in(t, t.TempDir())
		sh.Run("go", "install", module+"/cmd/...@"+tag)
		harness.Check(t, os.CopyFS(filepath.Join(sh.Dir, "examples"), os.DirFS(filepath.Join(origin, "examples"))))
		wantInstalled(sh, sh.Run("go", "env", "GOBIN"))
	})

	t.Run("as the README says", func(t *testing.T) {
		sh := clone(t)
		followReadme(sh)
		wantInstalled(sh, sh.Run("go", "env", "GOBIN"))
	})
}

// publish commits and tags a copy of the working tree. Under the variables that it returns, the module's URL means
// that copy, and other modules come from the user's downloads into a cache of the test's own: a made-up tag must not outlive it.
func publish(t *testing.T) (origin string, env []string) {
	origin = t.TempDir()
	tree := harness.Shell{T: t, Dir: harness.Root}
	tree.Run("go", "mod", "download")
	tree.Run("bash", "-ec", `git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$0"`, origin)

	config := filepath.Join(t.TempDir(), "gitconfig")
	harness.Check(t, os.WriteFile(config, fmt.Appendf(nil,
		"[url \"file://%s\"]\ninsteadOf = https://%s\n[user]\nname = Test\nemail = test@example.com\n", origin, module), 0o600))
	env = []string{
		"GIT_CONFIG_GLOBAL=" + config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOPRIVATE=" + module, "GOPROXY=file://" + tree.Run("go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off",
		"GOMODCACHE=" + t.TempDir(), "GOENV=off", "GOTOOLCHAIN=local", "GOWORK=off",
		// With the archive's flags, every build here shares its compiled dependencies, and so does the next run.
		"GOCACHE=" + tree.Run("go", "env", "GOCACHE"), "CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
	}
	harness.Shell{T: t, Dir: origin, Env: env}.Run("sh", "-ec", "git init --quiet; git add .; git commit --quiet -m Release; git tag "+tag)
	return origin, env
}

// buildArchive runs GoReleaser for this machine's target alone, and publishes nothing.
func buildArchive(sh harness.Shell) string {
	t := sh.T
	sh.Run("goreleaser", "check")
	var config map[string]any
	harness.Check(t, yaml.Unmarshal([]byte(read(t, sh.Dir, ".goreleaser.yaml")), &config))
	for _, build := range config["builds"].([]any) {
		build.(map[string]any)["goos"], build.(map[string]any)["goarch"] = []string{runtime.GOOS}, []string{runtime.GOARCH}
	}
	text, err := yaml.Marshal(config)
	harness.Check(t, err)
	path := filepath.Join(t.TempDir(), "goreleaser.yaml")
	harness.Check(t, os.WriteFile(path, text, 0o600))

	// Outside the deadline of one wait: with an empty build cache this compiles every dependency.
	build := sh.Start("goreleaser", "release", "--snapshot", "--config", path)
	_, err = build.Wait(t.Context())
	harness.Check(t, err)
	build.Exits(0)
	archives, _ := filepath.Glob(filepath.Join(sh.Dir, "dist", "*.tar.gz"))
	if len(archives) != 1 {
		t.Fatalf("the archives are %q", archives)
	}
	return archives[0]
}

// wantInstalled runs the quickstart with the binaries in a folder: on one machine, and then on a cluster of the two.
func wantInstalled(sh harness.Shell, bin string) {
	t := sh.T
	sh = sh.With("PATH=")
	coord, worker := filepath.Join(bin, "coord"), filepath.Join(bin, "worker")
	for _, program := range []string{coord, worker} {
		want := fmt.Sprintf("%s version %s (protocol %d, numerics %d)", filepath.Base(program), tag, pb.Protocol, tensor.Numerics)
		if got := sh.Run(program, "--version"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	digest := readmeDigest(t)
	sh.Run(coord, "run", quickstart, "--workers", "4", "--dir", t.TempDir(), "--expect-digest", digest)

	home := t.TempDir()
	sh = sh.With("HOME=" + home)
	sh.Start(coord, "serve", "--listen", "127.0.0.1:0").Logs("leading", 1)
	sh.Start(worker, "--join", strings.TrimSpace(read(t, home, ".lockstep", "address")))
	sh.Run(coord, "submit", quickstart, "--wait", "--expect-digest", digest)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	harness.Check(t, err)
	return string(text)
}
