package machine

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// A job's first run is kept in the store's folder NAME/, and the Nth that starts
// over in NAME@N-TICKET/. So the store alone tells which is the newest.

// AsideMark follows the job's name in the folder of a run that started over. No name has it.
const AsideMark = "@"

// restarts returns the N of a folder, or 0.
func restarts(folder string) int {
	_, rest, _ := strings.Cut(folder, AsideMark)
	count, _, _ := strings.Cut(rest, "-")
	n, _ := strconv.Atoi(count)
	return n
}

func nextFolder(name, current, ticket string) string {
	return fmt.Sprintf("%s%s%d-%s/", name, AsideMark, restarts(current)+1, ticket)
}

// NewestFolder returns the folder of a job's last run, given the store's keys that begin with its name and AsideMark.
func NewestFolder(name string, keys []string) string {
	newest := name + "/"
	for _, key := range keys {
		if folder, _ := path.Split(key); strings.Count(key, "/") == 1 && restarts(folder) > restarts(newest) {
			newest = folder
		}
	}
	return newest
}

// Folder returns the prefix of the checkpoints of the job of that name, if there is one, and whether it is running.
func (m *Machine) Folder(name string) (folder string, active bool) {
	if j := m.byName[name]; j != nil {
		return j.Folder, j.active()
	}
	return "", false
}
