package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/internal/home"
)

func tokenCommand() *cobra.Command {
	var cluster clusterFlags
	var asJSON, keyAlone bool
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a worker command that is ready to paste, with the secret, and the dashboard's link",
		Args:  operands,
		RunE: func(*cobra.Command, []string) error {
			config, err := cluster.config()
			if err != nil {
				return err
			}
			for i, address := range config.Addresses {
				config.Addresses[i] = outwardAddress(address)
			}
			join := strings.Join(config.Addresses, ",")
			command := fmt.Sprintf("%s=%s worker --join %s", tokenVariable, shellescape.Quote(config.Token), shellescape.Quote(join))
			key, err := coordinator.DashboardKey(config.Token)
			if err != nil {
				return err
			}
			var link string
			// Beside --addr, the folder may be that of another cluster.
			if address, err := home.Read(filepath.Join(cmp.Or(cluster.dir, defaultHome()), home.HTTPAddress)); err == nil && (cluster.dir != "" || len(cluster.addresses) == 0) {
				link = dashboardLink(address, key)
			}
			switch {
			case asJSON:
				return printJSON(map[string]string{"token": config.Token, "join": join, "command": command, "dashboard_key": key, "dashboard": link})
			case keyAlone:
				say(os.Stdout, "%s", key)
			default:
				say(os.Stdout, "%s", command)
				if link != "" {
					say(os.Stderr, "dashboard: %s", link)
				}
			}
			return nil
		},
	}
	cluster.add(cmd.Flags())
	cmd.Flags().BoolVar(&keyAlone, "dashboard-key", false, "print only the key of the dashboard and /metrics, which cannot join or submit")
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

// outwardAddress turns "every interface" into the first that another machine could dial.
func outwardAddress(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().IsUnspecified() {
		return address
	}
	host := "127.0.0.1"
	interfaces, _ := net.InterfaceAddrs()
	for _, a := range interfaces {
		if network, ok := a.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			host = network.IP.String()
			break
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(int(parsed.Port())))
}
