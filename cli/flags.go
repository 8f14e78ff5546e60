package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
)

const (
	defaultAddress = "127.0.0.1:" + rpc.DefaultPort
	tokenVariable  = "LOCKSTEP_TOKEN"
	// maxThreads is more cores than a machine has.
	maxThreads = 1024
)

// jobFlags change how a job file is read.
type jobFlags struct {
	sets []string
	from string
}

func (f *jobFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.sets, "set", nil, "override a key of the job file, as `path.to.key=VALUE` (repeatable; VALUE is YAML, and null removes the key)")
	flags.StringVar(&f.from, "from", "", "start a changed job from the weights in this `checkpoint` or model")
	addPython(flags, "the Python `interpreter` for a torch job (default "+defaultPython+")")
}

// seal reads a job file and prepares its data.
func (f *jobFlags) seal(ctx context.Context, path string) (*job.Spec, *data.Cache, error) {
	allowDefaultPython()
	file, err := job.Load(path, f.sets)
	if err != nil {
		return nil, nil, err
	}
	cache, err := data.OpenCache("")
	if err != nil {
		return nil, nil, err
	}
	defer showPreparation(cache, os.Stderr)()
	spec, err := file.Seal(ctx, cache, local.FindCheckpoint(f.from))
	return spec, cache, err
}

// tokenFlags say where the cluster's secret is.
type tokenFlags struct{ file string }

func (f *tokenFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.file, "token-file", "", "read the cluster's secret from this `file`, and not from "+tokenVariable)
}

// read returns the token in --token-file, in the variable, or else in a coordinator's folder, if one is named.
// A token that is needed but not there is an error, and one that is not needed is "".
func (f *tokenFlags) read(dir string, read func(path string) (string, error)) (string, error) {
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); f.file == "" && (token != "" || dir == "") {
		return token, nil
	}
	path := cmp.Or(f.file, filepath.Join(dir, home.Token))
	token, err := read(path)
	switch {
	case f.file == "" && errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("no token was given, and there is none in %s: set %s, or give --token-file or the coordinator's --dir (`coord token` prints it there)", path, tokenVariable)
	case err != nil:
		return "", fmt.Errorf("cannot read the token: %w", err)
	case token == "":
		return "", fmt.Errorf("the token file %s is empty", path)
	}
	return token, nil
}

// defaultHome is the folder of `coord serve`, where clients on its machine find its address and token.
func defaultHome() string {
	dir, _ := os.UserHomeDir()
	return filepath.Join(dir, ".lockstep")
}

// clusterFlags say how a client reaches its cluster.
type clusterFlags struct {
	tokenFlags
	addresses []string
	dir       string
}

func (f *clusterFlags) add(flags *pflag.FlagSet) {
	f.tokenFlags.add(flags)
	flags.StringSliceVar(&f.addresses, "addr", nil, "the coordinators' `addresses` (default: the one in --dir, or "+defaultAddress+")")
	flags.StringVar(&f.dir, "dir", "", "the `folder` of a coordinator or run on this machine, for its address and token (default ~/.lockstep)")
}

func (f *clusterFlags) config() (client.Config, error) {
	dir := cmp.Or(f.dir, defaultHome())
	addresses := f.addresses
	if len(addresses) == 0 {
		address, err := home.Read(filepath.Join(dir, home.Address))
		// Going on to the default address would steer another cluster than the one that was named.
		if err != nil && f.dir != "" {
			return client.Config{}, fmt.Errorf("no coordinator is running in %s (%w): give the --dir of one that is, or --addr", dir, err)
		}
		addresses = []string{cmp.Or(address, defaultAddress)}
	}
	token, err := f.read(dir, home.Read)
	return client.Config{Addresses: addresses, Token: token}, err
}

func (f *clusterFlags) client() (*client.Client, error) {
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	return client.New(config)
}

// checked is a flag whose parser also refuses values that make no sense.
type checked[T comparable] struct {
	value *T
	parse func(string) (T, error)
}

func (c checked[T]) Set(text string) (err error) {
	*c.value, err = c.parse(text)
	return err
}

func (c checked[T]) String() string {
	if *c.value == *new(T) {
		return ""
	}
	return fmt.Sprint(*c.value)
}

func (checked[T]) Type() string { return "value" }

// count is a whole number from 1 to most. Left out, it is 0.
func count(value *int, most int) pflag.Value {
	return checked[int]{value, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("give a whole number from 1 to %d", most)
		}
		return n, nil
	}}
}

// span is a duration of least or more. Left out, it is 0.
func span(value *time.Duration, least time.Duration) pflag.Value {
	return checked[time.Duration]{value, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < least {
			return 0, fmt.Errorf("give a duration with its unit, such as 2s or 5m, of %s or more", least)
		}
		return d, nil
	}}
}

func addDeadAfter(flags *pflag.FlagSet, value *time.Duration) {
	*value = coordinator.DefaultDeadAfter
	flags.Var(span(value, coordinator.MinDeadAfter), "dead-after", "evict a worker after this `duration` of silence; raise it on a slow network")
}

func addJSON(flags *pflag.FlagSet, value *bool) {
	flags.BoolVar(value, "json", false, "print JSON")
}
