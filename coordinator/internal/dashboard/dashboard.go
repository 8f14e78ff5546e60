// Package dashboard is a coordinator's HTTP port: the page, the API behind it, and Prometheus's metrics.
package dashboard

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/lockstep/lockstep/internal/history"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// maxConnections leaves the process its descriptors for workers.
	maxConnections = 512
	// maxRequest bounds headers, in which the cookies of every other server on the host come too, and a body.
	maxRequest = 64 << 10
	// patience is how long a caller may take to send its request, or to accept a piece of the answer.
	patience = 10 * time.Second
	// farewell is how long pages get to receive the last news of a coordinator that is stopping.
	farewell = 500 * time.Millisecond
)

//go:embed web
var embedded embed.FS

// Cluster is a coordinator. Its errors are gRPC statuses.
type Cluster interface {
	Leads() bool
	// View fails unless the coordinator leads.
	View() (View, error)
	History(ctx context.Context, job string) (*history.History, error)
	// Model exports a job's newest checkpoint.
	Model(ctx context.Context, job string) ([]byte, error)
	Steer(context.Context, *pb.SteerRequest) (*pb.JobStatus, error)
}

// Config is what a dashboard shows, and to whom.
type Config struct {
	Cluster Cluster
	Token   string
	Key     *trust.Key
	// Local says that the coordinator ends with its one job.
	Local bool
	Log   *zap.Logger
}

type server struct {
	Config
	gate  gate
	views views
	// viewers and exports each hold a token for one that is under way.
	viewers, exports chan struct{}
	stopping         chan struct{}
}

// route is a line of the table through which every request goes.
type route struct {
	pattern string
	needs   access
	handler http.HandlerFunc
}

func newServer(config Config) *server {
	return &server{
		Config: config, gate: newGate(config.Token, config.Key), views: views{cluster: config.Cluster},
		viewers: make(chan struct{}, maxViewers), exports: make(chan struct{}, maxExports), stopping: make(chan struct{}),
	}
}

func (s *server) routes() []route {
	files, _ := fs.Sub(embedded, "web") // the name is a valid one
	return []route{
		{"GET /healthz", nothing, func(http.ResponseWriter, *http.Request) {}},
		{"GET /readyz", nothing, s.ready},
		{"GET /enter", keyInForm, s.gate.enter},
		{"POST /enter", keyInForm, s.gate.enter},
		{"GET /", cookieOrKey, http.FileServerFS(files).ServeHTTP},
		{"GET /metrics", keyInHeader, s.metrics().ServeHTTP},
		{"GET /api/live", keyInHeader, s.live},
		{"GET /api/jobs/{job}/metrics.csv", keyInHeader, s.downloadMetrics},
		{"GET /api/jobs/{job}/model.safetensors", keyInHeader, s.downloadModel},
		{"POST /api/jobs/{job}/pause", keyInHeader, s.steer(pb.SteerRequest_PAUSE)},
		{"POST /api/jobs/{job}/resume", keyInHeader, s.steer(pb.SteerRequest_RESUME)},
		{"POST /api/jobs/{job}/cancel", keyInHeader, s.steer(pb.SteerRequest_CANCEL)},
	}
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		mux.Handle(r.pattern, s.gate.guard(r.needs, r.handler))
	}
	guarded := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxRequest))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

// Serve answers on l until stop is called.
func Serve(l net.Listener, config Config) (stop func()) {
	s := newServer(config)
	web := &http.Server{
		Handler: s.handler(), ErrorLog: zap.NewStdLog(config.Log), MaxHeaderBytes: maxRequest,
		ReadTimeout: patience, WriteTimeout: patience,
	}
	go func() { _ = web.Serve(netutil.LimitListener(l, maxConnections)) }()
	return func() {
		close(s.stopping)
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		_ = web.Shutdown(ctx)
		_ = web.Close()
	}
}

func (s *server) ready(w http.ResponseWriter, _ *http.Request) {
	if !s.Cluster.Leads() {
		http.Error(w, "this coordinator is a standby", http.StatusServiceUnavailable)
	}
}
