package cli

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
)

const defaultHTTPPort = "7481"

// httpFlags say where the dashboard is served.
type httpFlags struct{ address string }

func (f *httpFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "http", "", "serve the dashboard and /metrics on this `address`, such as 127.0.0.1:"+defaultHTTPPort)
}

// listen returns nil if no address was given. The token is "" if it is yet to be generated.
func (f *httpFlags) listen(ctx context.Context, token string) (net.Listener, error) {
	address := f.address
	if address == "" {
		return nil, nil
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	address, err := rpc.WithPort(address, defaultHTTPPort)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the dashboard on %s (%w): stop what is using it, or choose another with --http", address, err)
	}
	if key, err := trust.NewKey(token); err == nil && key.Short() && !rpc.IsLoopback(l.Addr().String()) {
		_ = l.Close()
		return nil, fmt.Errorf("--http %s: %w", address, trust.ErrShortToken)
	}
	return l, nil
}

// dashboardLink opens the dashboard that listens on an address.
func dashboardLink(address, key string) string {
	return (&url.URL{Scheme: "http", Host: outwardAddress(address), Path: "/enter", RawQuery: "key=" + key}).String()
}
