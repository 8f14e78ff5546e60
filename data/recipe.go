package data

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/option"
)

// listedFile is a file that a spec names, by itself or as one of a folder or glob.
type listedFile struct {
	source, key string
	path        string
	within      string // its path in an image folder, which holds its class
}

type listedFiles []listedFile

func listFiles(spec Spec) (listedFiles, error) {
	var files listedFiles
	for i, s := range spec.sources() {
		for _, named := range s.files() {
			paths, err := named.list(*named.path)
			if err != nil {
				return nil, option.At(sourceKeys[i], option.At(named.key, err))
			}
			for _, path := range paths {
				within, _ := filepath.Rel(*named.path, path)
				files = append(files, listedFile{sourceKeys[i], named.key, path, within})
			}
		}
	}
	return files, nil
}

func (files listedFiles) paths() []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	return paths
}

// recipeOf names a note by everything that the prepared file depends on.
func recipeOf(ctx context.Context, spec Spec, task Task, files listedFiles) (string, error) {
	hash := xxh3.New()
	_, _ = fmt.Fprintln(hash, formatVersion, readerVersion, task, spec.Holdout, spec.SplitSeed, spec.Augment)
	for _, original := range spec.sources() {
		keys := *original
		for _, named := range keys.files() {
			*named.path = ""
		}
		_, _ = fmt.Fprintf(hash, "%#v\n", keys)
	}
	for _, file := range files {
		sum, err := source.Hash(ctx, file.path)
		if err != nil {
			return "", option.At(file.source, option.At(file.key, err))
		}
		_, _ = fmt.Fprintf(hash, "%s %s %q %s\n", file.source, file.key, file.within, sumText(sum))
	}
	return sumText(hash.Sum128()) + recipeSuffix, nil
}
