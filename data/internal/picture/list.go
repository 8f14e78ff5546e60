// Package picture finds the images in a folder, and turns each into a square of RGB bytes.
package picture

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/lockstep/lockstep/data/internal/source"
)

// maxDepth bounds the nesting of folders, which a link can make endless.
const maxDepth = 16

var (
	readable   = regexp.MustCompile(`(?i)\.(png|jpe?g|jfif)$`)
	unreadable = regexp.MustCompile(`(?i)\.(gif|bmp|tiff?|webp|hei[cf]|avif|p[bgp]m)$`)
)

// Walk calls use with the path of each image under root, in the byte order of the names in each folder.
// Hidden files and folders are passed over, and so are files that are not named like images.
// If root is a file, it is the one image.
func Walk(root string, use func(path string) error) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return use(root)
	}
	found := false
	err := walk(root, 0, func(path string) error {
		found = true
		return use(path)
	})
	if err == nil && !found {
		return fmt.Errorf("%s holds no .png or .jpg file: check which folder you named", root)
	}
	return err
}

func walk(dir string, depth int, use func(path string) error) error {
	if depth > maxDepth {
		return fmt.Errorf("%s lies more than %d folders deep, the limit: look for a link that leads back up", dir, maxDepth)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err != nil {
			break
		}
		path, isDir := filepath.Join(dir, entry.Name()), entry.IsDir()
		if entry.Type()&os.ModeSymlink != 0 {
			info, err := os.Stat(path)
			isDir = err == nil && info.IsDir()
		}
		switch {
		case source.Hidden(entry.Name()):
		case isDir:
			err = walk(path, depth+1, use)
		case readable.MatchString(entry.Name()):
			err = use(path)
		case unreadable.MatchString(entry.Name()):
			err = notPNGOrJPEG(path)
		}
	}
	return err
}

// List returns the paths that Walk visits.
func List(root string) (paths []string, err error) {
	err = Walk(root, func(path string) error {
		paths = append(paths, path)
		return nil
	})
	return paths, err
}

func notPNGOrJPEG(path string) error {
	return fmt.Errorf("%s is not a PNG or JPEG image: convert it, or remove it", path)
}
