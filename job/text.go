package job

import "fmt"

// textName is where errors place a job that has no file, and the name of one that gives itself none.
const textName = "job"

// Parse is Load for a job that a program holds as YAML or JSON. Its paths are relative to the working folder.
func Parse(text string) (*File, error) {
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("a job may have %d KiB at most: keep its data in files", maxFileBytes>>10)
	}
	root, err := parse(text, func(line int) string { return fmt.Sprintf("%s:%d", textName, line) })
	if err != nil {
		return nil, err
	}
	if root == nil || root.fields == nil {
		return nil, fmt.Errorf("%.60q is not a job: it needs lines of `key: value`, with at least data, model and epochs; Load takes a path", text)
	}
	root.place = textName
	return newFile(root, textName, nil)
}
