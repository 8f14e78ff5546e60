package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	_ "github.com/lockstep/lockstep/checkpoint/s3" // for --store s3://
	"github.com/lockstep/lockstep/coordinator/etcd"
	"github.com/lockstep/lockstep/internal/home"
)

// etcdPasswordVariable has no flag, since any user can read a process's arguments.
const etcdPasswordVariable = "LOCKSTEP_ETCD_PASSWORD"

// ledgerFlags say which etcd a coordinator uses.
type ledgerFlags struct {
	etcd.Config
	passwordFile string
}

func (f *ledgerFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.URLs, "etcd", nil, "use the etcd cluster at these `URLs`, and not an embedded one")
	flags.StringVar(&f.CA, "etcd-ca", "", "the PEM `file` of the CA that signed etcd's certificate (default: the system's CAs)")
	flags.StringVar(&f.Cert, "etcd-cert", "", "the PEM `file` of a client certificate for etcd")
	flags.StringVar(&f.Key, "etcd-key", "", "the PEM `file` of that certificate's key")
	flags.StringVar(&f.User, "etcd-user", "", "the `name` of the user in etcd")
	flags.StringVar(&f.passwordFile, "etcd-password-file", "", "the `file` that holds that user's password (default: $"+etcdPasswordVariable+")")
}

// open connects to an outside etcd, or claims dir and embeds one there.
func (f *ledgerFlags) open(dir string, log *zap.Logger) (*etcd.Ledger, func(), error) {
	if len(f.URLs) > 0 {
		ledger, err := f.dial()
		return ledger, ledger.Close, err
	}
	// Two coordinators that each embedded one would both lead.
	if f.CA+f.Cert+f.Key+f.User+f.passwordFile != "" {
		return nil, nil, errors.New("the --etcd-* flags are for an outside etcd: give its URLs in --etcd")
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

func (f *ledgerFlags) dial() (*etcd.Ledger, error) {
	password := os.Getenv(etcdPasswordVariable)
	if f.passwordFile != "" {
		text, err := os.ReadFile(f.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read --etcd-password-file: %w", err)
		}
		password = string(text)
	}
	// Editors and `echo` add a line's end. A space may be part of a password.
	f.Password = strings.TrimRight(password, "\r\n")
	return etcd.Dial(context.Background(), f.Config)
}
