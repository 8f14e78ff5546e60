package picture

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // registers the format
	_ "image/png"  // likewise
	"io"

	"github.com/disintegration/imaging"
	"golang.org/x/image/draw"
	"golang.org/x/sync/semaphore"

	"github.com/lockstep/lockstep/data/internal/source"
)

// maxPixels bounds an image, and all that are being decoded at once. It admits a camera's 64 megapixels.
const maxPixels = 1 << 26

var decoding = semaphore.NewWeighted(maxPixels)

// Read fills dst with the red, green and blue planes of an image, size by size bytes each.
// The image is turned upright, cut to the square at its centre, and laid on white.
func Read(ctx context.Context, dst []byte, path string, size int) error {
	file, err := source.OpenStored(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content := func() io.Reader { return bufio.NewReader(io.NewSectionReader(file, 0, file.Size())) }

	config, format, err := image.DecodeConfig(content())
	pixels := int64(config.Width) * int64(config.Height)
	switch {
	case errors.Is(err, image.ErrFormat) || err == nil && format != "png" && format != "jpeg":
		return notPNGOrJPEG(path)
	case err != nil || pixels == 0:
		return damaged(path, cmp.Or(err, errors.New("it has no pixels")))
	case pixels > maxPixels:
		return fmt.Errorf("%s has %d by %d pixels, beyond the limit of %d: scale it down", path, config.Width, config.Height, maxPixels)
	}
	if err := decoding.Acquire(ctx, pixels); err != nil {
		return err
	}
	defer decoding.Release(pixels)
	whole, err := imaging.Decode(content(), imaging.AutoOrientation(format == "jpeg"))
	if err != nil {
		return damaged(path, err)
	}
	for i, pixel := 0, square(whole, size).Pix; len(pixel) > 0; i, pixel = i+1, pixel[4:] {
		dst[i], dst[size*size+i], dst[2*size*size+i] = pixel[0], pixel[1], pixel[2]
	}
	source.Report(ctx, path, file.Size())
	return nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is a damaged image (%w): replace it, or remove it", path, cause)
}

func square(whole image.Image, size int) *image.RGBA {
	bounds := whole.Bounds()
	side := min(bounds.Dx(), bounds.Dy())
	centre := image.Rect(0, 0, side, side).Add(bounds.Min).Add(image.Pt((bounds.Dx()-side)/2, (bounds.Dy()-side)/2))
	dst := image.NewRGBA(image.Rect(0, 0, size, size))
	draw.Draw(dst, dst.Rect, image.White, image.Point{}, draw.Src)
	if side == size {
		draw.Draw(dst, dst.Rect, whole, centre.Min, draw.Over)
	} else {
		// This kernel widens as it scales down, so every pixel counts. The package rounds alike on every processor.
		draw.BiLinear.Scale(dst, dst.Rect, whole, centre, draw.Over, nil)
	}
	return dst
}
