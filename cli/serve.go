package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/internal/rpc"
)

func serveCommand() *cobra.Command {
	var (
		token              tokenFlags
		config             coordinator.Config
		listen, dir, store string
		etcd               ledgerFlags
		web                httpFlags
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a lasting coordinator",
		Long: "Run a lasting coordinator. For failover, start several with the same --etcd, --store and token.\n" +
			"With no token given, one is generated and saved in --token-file or --dir.",
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir = cmp.Or(dir, defaultHome())
			config.Log = logs.New(os.Stderr, zap.InfoLevel)
			address, err := rpc.WithPort(listen, rpc.DefaultPort)
			if err != nil {
				return err
			}
			listener, err := rpc.Listen(address)
			if err != nil {
				return err
			}
			defer func() { _ = listener.Close() }()

			ledger, closeLedger, err := etcd.open(dir, config.Log)
			if err != nil {
				return err
			}
			defer closeLedger()
			config.Ledger = ledger
			if config.Token, err = token.read(dir, home.EnsureToken); err != nil {
				return err
			}
			if config.HTTP, err = web.listen(cmd.Context(), config.Token); err != nil {
				return err
			}
			if config.Store, err = checkpoint.OpenStore(cmd.Context(), cmp.Or(store, filepath.Join(dir, home.Checkpoints))); err != nil {
				return err
			}
			defer func() { _ = config.Store.Close() }()
			if err := home.Write(filepath.Join(dir, home.Address), listener.Addr().String()); err != nil {
				return err
			}
			if err := announceDashboard(config, dir); err != nil {
				return err
			}
			config.Log.Info("serving; `coord token` prints the command that adds a worker", zap.Stringer("address", listener.Addr()), zap.String("dir", dir))
			return coordinator.Serve(cmd.Context(), listener, config)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&listen, "listen", defaultAddress, "the `address` for workers and clients; 0.0.0.0:"+rpc.DefaultPort+" lets other machines in, over TLS")
	flags.StringVar(&dir, "dir", "", "the `folder` for the embedded etcd, the token and the store (default ~/.lockstep)")
	etcd.add(flags)
	flags.StringVar(&store, "store", "", "the folder or s3:// `URL` for checkpoints and submitted data (default DIR/checkpoints)")
	web.add(flags)
	addDeadAfter(flags, &config.DeadAfter)
	token.add(flags)
	return cmd
}

// announceDashboard leaves the dashboard's address in dir, for `coord token`, which alone shows its key.
func announceDashboard(config coordinator.Config, dir string) error {
	path := filepath.Join(dir, home.HTTPAddress)
	if config.HTTP == nil {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	config.Log.Info("serving the dashboard; `coord token` prints its link", zap.Stringer("address", config.HTTP.Addr()))
	return home.Write(path, config.HTTP.Addr().String())
}
