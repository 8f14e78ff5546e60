package cli

import (
	"path/filepath"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/coordinator/etcd"
	"github.com/lockstep/lockstep/internal/home"
)

// ledgerFlags say which etcd a coordinator uses.
type ledgerFlags struct{ urls []string }

func (f *ledgerFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.urls, "etcd", nil, "use the etcd cluster at these `URLs`, and not an embedded one")
}

// open connects to an outside etcd, or claims dir and embeds one there.
func (f *ledgerFlags) open(dir string, log *zap.Logger) (*etcd.Ledger, func(), error) {
	if len(f.urls) > 0 {
		ledger, err := etcd.Dial(f.urls)
		return ledger, ledger.Close, err
	}
	unlock, err := home.Lock(dir)
	if err != nil {
		return nil, nil, err
	}
	ledger, err := etcd.Embed(filepath.Join(dir, home.Etcd), log)
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return ledger, func() { ledger.Close(); unlock() }, nil
}
