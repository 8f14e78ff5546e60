package data

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"image/color"
	"io"
	"iter"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/lockstep/lockstep/data/internal/picture"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/tensor"
)

// imagesAtOnce is how many images are decoded side by side before they are passed on in order.
const imagesAtOnce = 64

// imageReader reads a folder with one subfolder for each class. Images have one channel if all for training are grey.
type imageReader struct {
	task    Task
	size    int
	scratch *scratch

	parts  []*part
	stored [][]byte // for each part, in colour
}

func (r *imageReader) read(ctx context.Context, from *Source) (*part, error) {
	if r.task == Regression {
		return nil, keyError("images", "the subfolders name classes, but the model predicts a quantity: use `loss: cross_entropy`, or give arrays")
	}
	paths, err := picture.List(from.Images)
	if err != nil {
		return nil, option.At("images", err)
	}
	p := &part{element: tensor.Uint8, labelFile: from.Images}
	if r.task == Classification {
		if paths = p.labelByFolder(from.Images, paths); len(paths) == 0 {
			return nil, keyError("images", from.Images+" has no image in a subfolder: put the images of each class in a subfolder with its name")
		}
	}
	stored, err := r.scratch.spool(func(w io.Writer) error {
		return eachImage(ctx, paths, r.size, func(_ string, planes []byte) error {
			_, err := w.Write(planes)
			return err
		})
	})
	p.rows = len(paths)
	r.parts, r.stored = append(r.parts, p), append(r.stored, stored)
	return p, option.At("images", err)
}

// labelByFolder gives the part its labels, and returns the images that have one.
func (p *part) labelByFolder(root string, paths []string) (labeled []string) {
	var labels []float64
	for _, path := range paths {
		class := classOf(root, path)
		if class == "" {
			p.unlabeled++
			continue
		}
		if len(p.classes) == 0 || p.classes[len(p.classes)-1] != class {
			p.classes = append(p.classes, class)
		}
		labeled, labels = append(labeled, path), append(labels, float64(len(p.classes)-1))
	}
	p.label = func(row int) []float64 { return labels[row : row+1] }
	return labeled
}

// classOf names the subfolder of root that path lies in, or is empty.
func classOf(root, path string) string {
	within, _ := filepath.Rel(root, path)
	if class, _, ok := strings.Cut(within, string(filepath.Separator)); ok {
		return norm.NFC.String(strings.ToValidUTF8(class, "\ufffd")) // macOS stores names decomposed
	}
	return ""
}

// eachImage calls use with the colour planes of each image, in order.
func eachImage(ctx context.Context, paths []string, size int, use func(path string, planes []byte) error) error {
	n := 3 * size * size
	buf, errs := make([]byte, min(len(paths), imagesAtOnce)*n), make([]error, imagesAtOnce)
	for some := range slices.Chunk(paths, imagesAtOnce) {
		parallel.For(runtime.GOMAXPROCS(0), len(some), func(i, _ int) {
			errs[i] = picture.Read(ctx, buf[i*n:][:n], some[i], size)
		})
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for i, path := range some {
			if err := use(path, buf[i*n:][:n]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *imageReader) fit(schema *Schema, training iter.Seq[int]) error {
	plane, channels := r.size*r.size, 1
	for row := range training {
		if planes := r.stored[0][3*plane*row:]; !bytes.Equal(planes[:2*plane], planes[plane:3*plane]) {
			channels = 3
			break
		}
	}
	for i, p := range r.parts {
		input := make([]byte, channels*plane)
		p.width, p.input = len(input), func(row int) []byte {
			storeImage(input, r.stored[i][3*plane*row:][:3*plane])
			return input
		}
	}
	schema.Source, schema.Shape, schema.Bytes = Images, []int{channels, r.size, r.size}, true
	return nil
}

// storeImage copies colour planes to dst or, if it has room for only one, their brightness.
func storeImage(dst, planes []byte) {
	if len(dst) == len(planes) {
		copy(dst, planes)
		return
	}
	for i := range dst {
		dst[i], _, _ = color.RGBToYCbCr(planes[i], planes[len(dst)+i], planes[2*len(dst)+i])
	}
}

func (s *stream) images(ctx context.Context) error {
	shape := s.schema.Shape
	if len(shape) != 3 || shape[0] != 1 && shape[0] != 3 || shape[1] != shape[2] || !s.schema.Bytes {
		return fmt.Errorf("the model's rows have the shape %v, which is not that of a square image", shape)
	}
	var waiting []string
	flush := func() error {
		defer func() { waiting = waiting[:0] }()
		return eachImage(ctx, waiting, shape[1], func(path string, planes []byte) error {
			storeImage(s.input(), planes)
			if class := classOf(s.Path, path); s.Labeled && class != "" {
				if err := s.setClass(s.Path, class); err != nil {
					return err
				}
			}
			return s.endRow(slices.Repeat([]string{path}, len(s.Keep))...)
		})
	}
	err := picture.Walk(s.Path, func(path string) error {
		if waiting = append(waiting, path); len(waiting) < imagesAtOnce {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
