package cli

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

func tokenCommand() *cobra.Command {
	var cluster clusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a worker command that is ready to paste, with the secret",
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
			if asJSON {
				return printJSON(map[string]string{"token": config.Token, "join": join, "command": command})
			}
			say(os.Stdout, "%s", command)
			return nil
		},
	}
	cluster.add(cmd.Flags())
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
