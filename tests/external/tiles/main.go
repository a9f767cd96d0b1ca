// Reads a log with Go's sumdb packages, which share no code with Plimsoll.
//
//	main URL VKEY EARLIER-CHECKPOINT
//
// It prints the log's size and the number of entries that it proved.
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type server string

func (s server) get(path string) []byte {
	response := must(http.Get(string(s) + "/" + path))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		log.Fatal(path, ": ", response.Status)
	}
	return must(io.ReadAll(response.Body))
}

// Go puts the height in a tile's path, and says "data" for "entries".
func (s server) tile(tile tlog.Tile) []byte {
	return s.get(strings.NewReplacer("tile/8/data/", "tile/entries/", "tile/8/", "tile/").Replace(tile.Path()))
}

func (s server) Height() int                     { return 8 }
func (s server) SaveTiles([]tlog.Tile, [][]byte) {}

func (s server) ReadTiles(tiles []tlog.Tile) (data [][]byte, _ error) {
	for _, tile := range tiles {
		data = append(data, s.tile(tile))
	}
	return data, nil
}

func (s server) entry(index, size int64) []byte {
	width := size - index/256*256
	if width > 256 {
		width = 256
	}
	bundle := s.tile(tlog.Tile{H: 8, L: -1, N: index / 256, W: int(width)})
	for skip := index % 256; skip > 0; skip-- {
		bundle = bundle[2+binary.BigEndian.Uint16(bundle):]
	}
	return bundle[2 : 2+binary.BigEndian.Uint16(bundle)]
}

func open(checkpoint []byte, key string) tlog.Tree {
	verifiers := note.VerifierList(must(note.NewVerifier(key)))
	lines := strings.Split(must(note.Open(checkpoint, verifiers)).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func main() {
	source, key := server(os.Args[1]), os.Args[2]
	tree, earlier := open(source.get("checkpoint"), key), open(must(os.ReadFile(os.Args[3])), key)
	hashes, proven := tlog.TileHashReader(tree, source), 0
	for index := tree.N - 1; index >= 0; index -= 257 {
		proof := must(tlog.ProveRecord(tree.N, index, hashes))
		must(0, tlog.CheckRecord(proof, tree.N, tree.Hash, index, tlog.RecordHash(source.entry(index, tree.N))))
		proven++
	}
	must(0, tlog.CheckTree(must(tlog.ProveTree(tree.N, earlier.N, hashes)), tree.N, tree.Hash, earlier.N, earlier.Hash))
	// The earlier size has partial tiles of its own.
	must(tlog.ProveRecord(earlier.N, earlier.N-1, tlog.TileHashReader(earlier, source)))
	fmt.Println(tree.N, proven)
}
