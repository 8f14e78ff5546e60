package lockstepv1

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func (e *Event) kind() protoreflect.FieldDescriptor {
	m := e.ProtoReflect()
	return m.WhichOneof(m.Descriptor().Oneofs().ByName("kind"))
}

// Name returns the event's kind, such as "ring", or "" for a kind that this release does not know.
func (e *Event) Name() string {
	if e.Kind == nil {
		return ""
	}
	return string(e.kind().Name())
}

// Body returns the message of the event's kind, which must be a known one.
func (e *Event) Body() proto.Message {
	return e.ProtoReflect().Get(e.kind()).Message().Interface()
}

// Plain returns a message as maps, lists and numbers, for JSON that scripts
// can use as it is: protojson would write steps as strings.
func Plain(message proto.Message) map[string]any {
	m := message.ProtoReflect()
	plain := map[string]any{}
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		if field := fields.Get(i); !field.HasPresence() || m.Has(field) {
			plain[string(field.Name())] = plainValue(m.Get(field))
		}
	}
	return plain
}

func plainValue(value protoreflect.Value) any {
	switch value := value.Interface().(type) {
	case protoreflect.Message:
		return Plain(value.Interface())
	case protoreflect.List:
		list := make([]any, value.Len())
		for i := range list {
			list[i] = plainValue(value.Get(i))
		}
		return list
	case protoreflect.Map:
		entries := map[string]any{}
		value.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
			entries[key.String()] = plainValue(value)
			return true
		})
		return entries
	default:
		return value
	}
}
