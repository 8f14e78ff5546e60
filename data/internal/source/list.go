package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var tableName = regexp.MustCompile(`(?i)\.(csv|tsv|parquet|pq)(\.gz|\.gzip)?$`)

// Hidden reports whether a name is one that systems and programs leave beside users' files.
func Hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") || name == "__MACOSX"
}

// Parts returns the files of a table, which is named by a file, a folder or a glob, in the byte order of their paths.
func Parts(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return partsIn(path)
	case err != nil && strings.ContainsAny(path, "*?["):
		return glob(path)
	}
	return []string{path}, nil
}

// notAPart adds the likes of _SUCCESS and _metadata to what is Hidden.
func notAPart(name string) bool { return Hidden(name) || strings.HasPrefix(name, "_") }

func partsIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case notAPart(entry.Name()):
		case err == nil && info.IsDir():
			return nil, fmt.Errorf("%s has the subfolder %s, whose rows would be left out: name the parts with a glob, such as *.csv or */*.parquet", dir, entry.Name())
		case tableName.MatchString(path):
			paths = append(paths, path)
		}
	}
	if paths == nil {
		return nil, fmt.Errorf("%s is a folder with no .csv, .tsv or .parquet file: name a file, or the parts with a glob such as part-*", dir)
	}
	return paths, nil
}

func glob(pattern string) ([]string, error) {
	// A folder that exists is taken as it is spelled: the job file may lie in "data [old]".
	dir, rest := filepath.Dir(pattern), filepath.Base(pattern)
	for _, err := os.Stat(dir); err != nil && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest)
	}
	matches, err := fs.Glob(os.DirFS(dir), rest)
	if err != nil {
		return nil, fmt.Errorf("%s is neither a file nor a glob: %w", pattern, err)
	}
	var paths []string
	for _, match := range matches {
		// What is hidden stays out, unless the glob spells out how it begins.
		if !slices.EqualFunc(strings.Split(match, "/"), strings.Split(rest, "/"), func(name, glob string) bool {
			return !notAPart(name) || name[0] == glob[0]
		}) {
			continue
		}
		paths = append(paths, filepath.Join(dir, match))
	}
	if paths == nil {
		return nil, fmt.Errorf("%s matches no file (in a job file, a relative path starts at that file's folder)", pattern)
	}
	slices.Sort(paths)
	return paths, nil
}
