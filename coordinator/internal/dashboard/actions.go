package dashboard

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// maxExports bounds the models that are in memory for downloads.
	maxExports = 2
	// piece is what a caller must accept within its patience.
	piece = 64 << 10
)

func (s *server) steer(action pb.SteerRequest_Action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.Cluster.Steer(r.Context(), &pb.SteerRequest{Job: r.PathValue("job"), Action: action}); err != nil {
			refuse(w, err)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

func (s *server) downloadMetrics(w http.ResponseWriter, r *http.Request) {
	if h, err := s.Cluster.History(r.Context(), r.PathValue("job")); err != nil {
		refuse(w, err)
	} else {
		sendFile(w, "text/csv; charset=utf-8", h.CSV())
	}
}

func (s *server) downloadModel(w http.ResponseWriter, r *http.Request) {
	release, ok := claim(w, s.exports, "models are being downloaded: try again shortly")
	if !ok {
		return
	}
	defer release()
	if file, err := s.Cluster.Model(r.Context(), r.PathValue("job")); err != nil {
		refuse(w, err)
	} else {
		sendFile(w, "application/octet-stream", file)
	}
}

// claim takes one of some places, or refuses the request.
func claim(w http.ResponseWriter, places chan struct{}, refusal string) (release func(), ok bool) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, true
	default:
		http.Error(w, fmt.Sprint(cap(places), " ", refusal), http.StatusTooManyRequests)
		return nil, false
	}
}

func refuse(w http.ResponseWriter, err error) {
	code := http.StatusInternalServerError
	switch status.Code(err) {
	case codes.NotFound:
		code = http.StatusNotFound
	case codes.FailedPrecondition:
		code = http.StatusConflict
	case codes.Unavailable:
		code = http.StatusServiceUnavailable
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)) // the store may have used up the first
	http.Error(w, status.Convert(err).Message(), code)
}

func sendFile(w http.ResponseWriter, contentType string, file []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(file)))
	w.Header().Set("Content-Disposition", "attachment")
	_ = send(w, file) // only the caller can be at fault
}

// send gives a slow caller all the time that it needs, and gives up on one that has stopped reading.
func send(w http.ResponseWriter, content []byte) error {
	control := http.NewResponseController(w)
	for part := range slices.Chunk(content, piece) {
		if err := control.SetWriteDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return control.Flush()
}
