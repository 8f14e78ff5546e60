package rpc

import (
	"errors"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lockstep/lockstep/internal/raw"
)

// chunkData is the number of Chunk's data field.
const chunkData = 2

// Codec is gRPC's own, except that a ChunkReader gets each Chunk's data in memory
// that it reuses. Otherwise a checkpoint leaves its size in garbage, and collecting that slows training.
var Codec encoding.CodecV2 = codec{encoding.GetCodecV2(proto.Name)}

type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(message mem.BufferSlice, into any) error {
	r, ok := into.(*ChunkReader)
	if !ok {
		return c.CodecV2.Unmarshal(message, into)
	}
	r.message = raw.Reuse(r.message, message.Len())
	message.CopyTo(r.message)
	if field, _, n := protowire.ConsumeTag(r.message); field == chunkData {
		if data, m := protowire.ConsumeBytes(r.message[n:]); n+m == len(r.message) {
			r.rest = data
			return nil
		}
	}
	return errors.New("a chunk in the middle of a file must hold data and nothing else")
}
