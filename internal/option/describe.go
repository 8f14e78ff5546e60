package option

import "reflect"

// Description tells a user about one option.
type Description struct {
	Key     string `json:"key"`
	Default any    `json:"default"`
	// Range is an interval such as [0,1), or the valid words with spaces between them.
	Range string `json:"range,omitempty"`
	Help  string `json:"help,omitempty"`
}

// Describe lists the options of a struct that holds their defaults, in the order of its fields.
func Describe(defaults any) []Description {
	value := reflect.Indirect(reflect.ValueOf(defaults))
	var list []Description
	for _, f := range fields(value.Type()) {
		list = append(list, Description{
			Key: f.key, Default: Encode(value.FieldByIndex(f.Index).Interface()),
			Range: f.Tag.Get("range") + f.Tag.Get("oneof"), Help: f.Tag.Get("help"),
		})
	}
	return list
}
