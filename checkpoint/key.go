package checkpoint

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
)

var keyPattern = regexp.MustCompile(`^step-(\d{12,19})-(\w+)\.safetensors$`)

// Key returns the file name of a checkpoint. Names sort by step.
func Key(step int64, digest string) string {
	return fmt.Sprintf("step-%012d-%s.safetensors", step, digest)
}

// ParseKey undoes Key, ignoring any folder before the name.
func ParseKey(key string) (step int64, digest string, ok bool) {
	match := keyPattern.FindStringSubmatch(path.Base(key))
	if match == nil {
		return 0, "", false
	}
	step, err := strconv.ParseInt(match[1], 10, 64)
	return step, match[2], err == nil
}
