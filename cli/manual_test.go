package cli

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/optim"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// read returns the files that some patterns match, by their path in the repository.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join("..", pattern))
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[strings.TrimPrefix(path, "../")] = string(text)
		}
	}
	return texts
}

func page(t *testing.T, path string) string { return read(t, path)[path] }

// code returns a page's fenced blocks and spans of code, so that the word in a sentence is no mention.
func code(text string) string {
	return strings.Join(regexp.MustCompile("(?s)```.*?```|`[^`]+`").FindAllString(text, -1), "\n")
}

// manual is the code on each page under docs/.
type manual []string

func readManual(t *testing.T) (m manual) {
	for _, text := range read(t, "docs/*.md") {
		m = append(m, code(text))
	}
	return m
}

// mentions reports whether one page has all of the names, each as a whole word.
func (m manual) mentions(names ...string) bool {
	pages := slices.Clone(m)
	for _, name := range names {
		word := regexp.MustCompile(regexp.QuoteMeta(name) + `([^\w-]|$)`)
		pages = slices.DeleteFunc(pages, func(page string) bool {
			return !slices.ContainsFunc(word.FindAllStringIndex(page, -1), func(at []int) bool {
				return !strings.ContainsAny(page[at[0]-1:at[0]], "abcdefghijklmnopqrstuvwxyz_-")
			})
		})
	}
	return len(pages) > 0
}

// commands returns the root and every visible command below it, but for cobra's own.
func commands(root *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{root}
	for _, below := range root.Commands() {
		if !below.Hidden && below.Name() != "completion" {
			all = append(all, commands(below)...)
		}
	}
	return all
}

func coord() *cobra.Command {
	root := asProgram(coordCommand())
	root.InitDefaultVersionFlag()
	return root
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	m := readManual(t)
	for _, cmd := range commands(coord()) {
		if !m.mentions(cmd.CommandPath()) {
			t.Errorf("no page mentions `%s`", cmd.CommandPath())
			continue
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			// The manual says once that every command which reports has --json.
			if !m.mentions(cmd.CommandPath(), "--"+flag.Name) && flag.Name != "json" {
				t.Errorf("no page that mentions `%s` mentions its --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
}

func TestTheDocsNameNoCommandOrFlagThatIsGone(t *testing.T) {
	root := coord()
	uses, flags := regexp.MustCompile("\\bcoord ([a-z]+)([^`|#&;)\n]*)"), regexp.MustCompile(` --([a-z-]+)`)
	for path, text := range read(t, "*.md", "docs/*.md") {
		for _, use := range uses.FindAllStringSubmatch(code(text), -1) {
			cmd, _, err := root.Find(use[1:2])
			if err != nil {
				t.Errorf("%s has `%s`: %v", path, use[0], err)
				continue
			}
			for _, flag := range flags.FindAllStringSubmatch(use[2], -1) {
				if cmd.Flag(flag[1]) == nil && flag[1] != "help" {
					t.Errorf("%s has `%s`, but there is no such flag as%s", path, use[0], flag[0])
				}
			}
		}
	}
}

func TestTheManualHasEveryEventFieldAndReason(t *testing.T) {
	events := page(t, "docs/events.md")
	row := func(name string) manual {
		return manual{code(regexp.MustCompile("(?m)^\\| [^|]*`" + name + "`[^|]*\\|.*").FindString(events))}
	}
	var check func(where manual, path string, message protoreflect.MessageDescriptor)
	check = func(where manual, path string, message protoreflect.MessageDescriptor) {
		for i, fields := 0, message.Fields(); i < fields.Len(); i++ {
			field := fields.Get(i)
			name := string(field.Name())
			if !where.mentions(name) {
				t.Errorf("docs/events.md lacks the field %s.%s", path, name)
			}
			if field.Message() != nil && !field.IsMap() {
				check(append(row(name), where...), path+"."+name, field.Message())
			}
		}
	}
	kinds := new(pb.Event).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		name := string(kinds.Get(i).Name())
		check(row(name), name, kinds.Get(i).Message())
	}

	// The reasons are private to the coordinator.
	reasons := 0
	for _, source := range read(t, "coordinator/internal/machine/*.go") {
		for _, reason := range regexp.MustCompile(`\breason[A-Z]\w* += "(\w+)"`).FindAllStringSubmatch(source, -1) {
			if reasons++; !row(reason[1]).mentions(reason[1]) {
				t.Errorf("docs/events.md lacks the reason %q", reason[1])
			}
		}
	}
	if reasons == 0 {
		t.Error("found no reasons in the coordinator's source")
	}
}

// TestTheManualHasEveryJobKey learns the keys as a user does, from the error that an unknown one gives.
func TestTheManualHasEveryJobKey(t *testing.T) {
	m, choices := readManual(t), regexp.MustCompile(`unknown key "zzz".*? choices are ([\w, ]+)(\.\.\.)?`)
	found := 0
	var check func(topic, prefix string, sets ...string)
	check = func(topic, prefix string, sets ...string) {
		_, err := job.Load("../examples/digits.yaml", append(sets, prefix+"zzz=1"))
		if err == nil {
			t.Fatalf("%szzz was accepted", prefix)
		}
		listed := choices.FindStringSubmatch(err.Error())
		if listed == nil {
			return
		}
		if listed[2] != "" {
			t.Errorf("the list is cut short in: %v", err)
		}
		for key := range strings.SplitSeq(listed[1], ", ") {
			if found++; !m.mentions(topic, key) {
				t.Errorf("no page that mentions `%s` mentions the key %s", topic, prefix+key)
			}
			check(key, prefix+key+".", append(slices.Clone(sets), prefix+key+"={}")...)
		}
	}
	named := func(name, prefix, set string) {
		if !m.mentions(name) {
			t.Errorf("no page mentions `%s`", name)
		}
		check(name, prefix, set)
	}
	check("epochs", "")
	for _, name := range model.Names() {
		if name != "bench_sums" { // private to `coord bench`
			named(name, "model.", "model={name: "+name+"}")
		}
	}
	for _, name := range layer.Names() {
		named(name, "model.layers.0."+name+".", "model.layers=[{"+name+": {}}]")
	}
	for _, name := range optim.Names() {
		named(name, "optimizer.", "optimizer={name: "+name+"}")
	}
	for _, schedule := range optim.ListSchedules() {
		named(schedule.Name, "schedule.", "schedule={name: "+schedule.Name+"}")
	}
	if found < 150 {
		t.Errorf("found only %d keys: has the wording of the error changed?", found)
	}
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	var sources strings.Builder
	for _, source := range read(t, "*/*_test.go", "*/*/*_test.go", "*/*/*/*_test.go") {
		sources.WriteString(source)
	}
	for path, text := range read(t, "*.md", "docs/*.md") {
		for _, name := range regexp.MustCompile("`(Test[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(sources.String(), "\nfunc "+name[1]+"(") {
				t.Errorf("%s names %s, which does not exist", path, name[1])
			}
		}
	}
}

// shipped returns the files of a release archive that come from the repository, by their path in it.
func shipped(t *testing.T) map[string]string {
	var config struct{ Archives []struct{ Files []any } }
	if err := yaml.Unmarshal([]byte(page(t, ".goreleaser.yaml")), &config); err != nil {
		t.Fatal(err)
	}
	var patterns []string
	for _, entry := range config.Archives[0].Files {
		if pattern, ok := entry.(string); ok {
			patterns = append(patterns, pattern)
		}
	}
	return read(t, patterns...)
}

// anchors returns those that GitHub gives to a page's headings.
func anchors(text string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return all
}

func TestTheManualsLinksWorkInAnArchive(t *testing.T) {
	files, links := shipped(t), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	paths := slices.Collect(maps.Keys(files))
	for from, text := range files {
		if filepath.Ext(from) != ".md" {
			continue
		}
		for _, link := range links.FindAllStringSubmatch(text, -1) {
			to := filepath.Join(filepath.Dir(from), cmp.Or(link[1], filepath.Base(from)))
			if !slices.ContainsFunc(paths, func(path string) bool { return path == to || strings.HasPrefix(path, to+"/") }) {
				t.Errorf("%s links to %s, which does not exist or is not among the files in .goreleaser.yaml", from, to)
			} else if link[2] != "" && !slices.Contains(anchors(files[to]), link[2]) {
				t.Errorf("%s links to #%s in %s, which has no such heading", from, link[2], to)
			}
		}
	}
}
