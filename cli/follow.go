package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/client"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// eventTime is RFC 3339 with all nine digits, so that times sort as text.
const eventTime = "2006-01-02T15:04:05.000000000Z07:00"

// followFlags belong to the commands that follow a job to its end.
type followFlags struct {
	json    bool
	timeout time.Duration
	digest  string
}

func (f *followFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.json, "json", false, "print the job's events as JSON Lines")
	flags.Var(span(&f.timeout, time.Millisecond), "timeout", "exit 1 unless the job is done within this `duration`")
	flags.Var(checked[string]{&f.digest, parseDigest}, "expect-digest", "exit 1 unless the job ends with this `digest`")
}

// parseDigest refuses what a script's unset variable gives, since that check could never fail.
func parseDigest(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("give the digest that an earlier run printed")
	}
	return text, nil
}

// timeout is the cause of a context that --timeout has ended.
type timeout time.Duration

func (t timeout) Error() string {
	return fmt.Sprintf("the job is not done after --timeout %s", time.Duration(t))
}

func (timeout) Is(target error) bool { return target == context.DeadlineExceeded }

// follow shows the events that watch passes on, and holds the result to the flags.
func (f *followFlags) follow(ctx context.Context, watch func(ctx context.Context, see func(*pb.Event)) (*pb.Result, error)) error {
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, timeout(f.timeout))
		defer cancel()
	}
	see := printEvent
	if !f.json {
		d := newDisplay(os.Stdout, os.Stderr)
		defer d.close()
		see = d.show
	}
	result, err := watch(ctx, see)
	if errors.Is(err, context.DeadlineExceeded) && !errors.As(err, new(*client.Failure)) {
		see(&pb.Event{Time: timestamppb.Now(), Kind: &pb.Event_Failed{Failed: &pb.FailedEvent{Error: err.Error()}}})
		return &client.Failure{Err: err}
	}
	if err == nil && f.digest != "" && !strings.EqualFold(f.digest, result.Digest) {
		return &client.Failure{Err: fmt.Errorf("the digest is %s, but --expect-digest is %s", result.Digest, f.digest)}
	}
	return err
}

// printEvent writes an event as one line of JSON, with "event" and "time" first.
func printEvent(event *pb.Event) {
	fields, err := json.Marshal(pb.Plain(event.Body()))
	if err != nil {
		say(os.Stderr, "cannot print a %s event: %v", event.Name(), err)
		return
	}
	fmt.Printf("{\"event\":%q,\"time\":%q,%s\n", event.Name(), event.Time.AsTime().Format(eventTime), fields[1:])
}
