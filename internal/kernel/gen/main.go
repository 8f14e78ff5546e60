// Command gen writes the element-wise kernels of internal/kernel and tensor/vec.
// Package kernels describes them in the vocabulary of package vector, and
// package backend turns the descriptions into Go and assembly.
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/lockstep/lockstep/internal/kernel/gen/backend"
	_ "github.com/lockstep/lockstep/internal/kernel/gen/kernels"
	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

func main() {
	root := flag.String("root", "../../..", "the folder of Lockstep's main module")
	flag.Parse()
	files, err := backend.Generate(vector.Described())
	if err != nil {
		log.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(*root, name), text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
