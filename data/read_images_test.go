package data

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// painted colours each pixel of a picture, and returns it as a PNG file.
func painted(picture draw.Image, at func(x, y int) color.Color) string {
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			picture.Set(x, y, at(x, y))
		}
	}
	var b bytes.Buffer
	_ = png.Encode(&b, picture)
	return b.String()
}

var twoByTwo = image.Rect(0, 0, 2, 2)

func plain(c color.Color) string {
	return painted(image.NewNRGBA(twoByTwo), func(_, _ int) color.Color { return c })
}

func imageSpec(tb testing.TB, size int, files map[string]string) Spec {
	return Spec{Train: Source{Images: writeTree(tb, files), Size: size}}
}

func TestImageFolders(t *testing.T) {
	spec := imageSpec(t, 1, map[string]string{
		"dog/b.PNG": plain(color.RGBA{255, 0, 51, 255}), "dog/a/deep.png": plain(color.Black), "cafe\u0301/misnamed.Jpg": plain(color.Transparent),
		"preview.png": plain(color.Black), "dog/._b.png": "junk", "dog/Thumbs.db": "junk", ".git/x.png": "junk", "__MACOSX/x.png": "junk", "empty/notes.txt": "",
	})
	d := load(t, spec, Classification)
	wantEqual(t, "folder", []any{d.Schema.Shape, d.Schema.Classes, classesOf(d.Train), d.Unlabeled, inputsOf(d.Train)},
		[]any{[]int{3, 1, 1}, []string{"café", "dog"}, []int32{0, 1, 1}, 1, []float32{1, 1, 1, 0, 0, 0, 1, 0, 0.2}})
	wantEqual(t, "rows without labels", load(t, spec, Unsupervised).Train.Rows(), 4)

	cache := newCache(t)
	before := must(cache.Prepare(t.Context(), spec, Classification))
	check(t, os.Rename(filepath.Join(spec.Train.Images, "dog"), filepath.Join(spec.Train.Images, "wolf")))
	if must(cache.Prepare(t.Context(), spec, Classification)) == before {
		t.Error("a renamed class went unnoticed")
	}
}

func TestGreyImagesHaveOneChannelInAnyColourModel(t *testing.T) {
	shades := color.Palette{color.Gray{0}, color.Gray{51}, color.Gray{102}, color.Gray{255}}
	for _, picture := range []draw.Image{image.NewGray(twoByTwo), image.NewGray16(twoByTwo), image.NewPaletted(twoByTwo, shades), image.NewRGBA(twoByTwo)} {
		spec := imageSpec(t, 2, map[string]string{"a.png": painted(picture, func(x, y int) color.Color { return shades[2*y+x] })})
		spec.Eval = new(imageSpec(t, 0, map[string]string{"red.png": plain(color.RGBA{255, 0, 0, 255})}).Train)
		d := load(t, spec, Unsupervised)
		wantEqual(t, "grey", []any{d.Schema.Shape, inputsOf(d.Train), d.Eval.inputs.Bytes[0]}, []any{[]int{1, 2, 2}, []float32{0, 0.2, 0.4, 1}, uint8(76)})
	}
}

func TestImagesAreCutToTheirCentreAndAveraged(t *testing.T) {
	stripes := painted(image.NewGray(image.Rect(0, 0, 192, 64)), func(x, y int) color.Color {
		if x < 64 || x >= 128 {
			return color.White
		}
		return color.Gray{uint8(200 * (y % 2))}
	})
	for _, value := range load(t, imageSpec(t, 4, map[string]string{"a.png": stripes}), Unsupervised).Train.inputs.Bytes {
		if value < 97 || value > 103 {
			t.Fatalf("a pixel is %d, and not about 100", value)
		}
	}
}

func TestPhotographsAreTurnedUpright(t *testing.T) {
	picture := image.NewGray(image.Rect(0, 0, 16, 16))
	draw.Draw(picture, image.Rect(0, 0, 8, 8), image.White, image.Point{}, draw.Src)
	var b bytes.Buffer
	check(t, jpeg.Encode(&b, picture, nil))
	const turnClockwise = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	for corner, content := range []string{b.String(), b.String()[:2] + turnClockwise + b.String()[2:]} {
		got := inputsOf(load(t, imageSpec(t, 2, map[string]string{"a.jpeg": content}), Unsupervised).Train)
		wantEqual(t, "the bright corner", slices.Index(got, slices.Max(got)), corner)
	}
}

func TestImageRefusals(t *testing.T) {
	good := plain(color.Black)
	huge := []byte(good)
	copy(huge[16:], "\x00\x01\x00\x00\x00\x01\x00\x00")
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	for want, files := range map[string]map[string]string{
		"b/cut.png is a damaged image":       {"a/1.png": good, "b/cut.png": good[:len(good)-20]},
		"b/empty.jpg is not a PNG or JPEG":   {"a/1.png": good, "b/empty.jpg": ""},
		"b/1.webp is not a PNG or JPEG":      {"a/1.png": good, "b/1.webp": "RIFF"},
		"huge.png has 65536 by 65536 pixels": {"a/huge.png": string(huge)},
		"no image in a subfolder":            {"1.png": good},
		"holds no .png":                      {"a/notes.txt": ""},
	} {
		wantRefusal(t, imageSpec(t, 2, files), Classification, "train.images: ", want)
	}
	spec := imageSpec(t, 2, map[string]string{"a/1.png": good})
	wantRefusal(t, spec, Regression, "name classes")
	check(t, os.Symlink("..", filepath.Join(spec.Train.Images, "a/up")))
	wantRefusal(t, spec, Classification, "leads back up")
}

func FuzzImage(f *testing.F) {
	var b bytes.Buffer
	check(f, jpeg.Encode(&b, image.NewRGBA(twoByTwo), nil))
	f.Add(b.String())
	f.Add(plain(color.NRGBA{1, 2, 3, 4}))
	f.Fuzz(func(t *testing.T, content string) {
		readsOrRefuses(t, imageSpec(t, 3, map[string]string{"a.png": content}).Train, Unsupervised)
	})
}
