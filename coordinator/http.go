package coordinator

import (
	"net/http"
	"time"
)

// serveHTTP answers on Config.HTTP until stop is called.
func (s *server) serveHTTP() (stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(s.HTTP) }()
	return func() { _ = server.Close() }
}
