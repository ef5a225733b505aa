// Package checkpoint reads a model's folder as it was published: config.json, and one or many .safetensors files.
// It gives quantised layers in the forms that the stdlib's linear, linear_w8a8 and moe take.
//
// It reads fp8 by tensor, channel and block; GPTQ 1 and 2; AWQ; compressed-tensors' W4A16, W8A16 and W8A8; MXFP4; and NVFP4.
// Everything here works on the host, and is safe from any goroutine.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tilec"
	"tilec/runtime/tensorfile"
)

// Checkpoint is an open folder, of whose tensors only the headers have been read.
type Checkpoint struct {
	folder       string
	config       []byte
	quantization quantization
	shards       []*tensorfile.File
	shardOf      map[string]*tensorfile.File
	names        []string
}

const indexFile = "model.safetensors.index.json"

// Open reads a folder's configuration and the headers of its tensors.
func Open(folder string) (*Checkpoint, error) {
	c := &Checkpoint{folder: folder, shardOf: map[string]*tensorfile.File{}}
	var config modelConfig
	var err error
	if c.config, err = c.readJSON("config.json", &config); err != nil {
		return nil, err
	}
	if c.quantization, err = c.readQuantization(config); err != nil {
		return nil, err
	}
	if err := c.openShards(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.names = slices.Sorted(maps.Keys(c.shardOf))
	return c, nil
}

func (c *Checkpoint) readJSON(name string, into any) ([]byte, error) {
	path := filepath.Join(c.folder, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text); err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// openShards opens the files that the index names, or without an index all.
func (c *Checkpoint) openShards() error {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	_, err := c.readJSON(indexFile, &index)
	files := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if errors.Is(err, fs.ErrNotExist) {
		files, err = fs.Glob(os.DirFS(c.folder), "*.safetensors")
	}
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("%s has no .safetensors file", c.folder)
	}
	for _, file := range files {
		if !filepath.IsLocal(file) {
			return fmt.Errorf("%s names %s, which is outside its folder", filepath.Join(c.folder, indexFile), file)
		}
		shard, err := tensorfile.Open(filepath.Join(c.folder, file))
		if err != nil {
			return err
		}
		c.shards = append(c.shards, shard)
		for _, entry := range shard.Entries {
			if listed, isListed := index.Files[entry.Name]; isListed && listed != file {
				continue
			}
			if other := c.shardOf[entry.Name]; other != nil {
				return fmt.Errorf("%s is in both %s and %s", entry.Name, other.Path, shard.Path)
			}
			c.shardOf[entry.Name] = shard
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		if !c.Has(name) {
			return fmt.Errorf("%s is not in %s, as %s says", name, filepath.Join(c.folder, index.Files[name]), indexFile)
		}
	}
	return nil
}

// Close closes the files. What was read stays valid.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, shard := range c.shards {
		errs = append(errs, shard.Close())
	}
	return errors.Join(errs...)
}

// Config returns the text of config.json, in UTF-8.
func (c *Checkpoint) Config() []byte { return slices.Clone(c.config) }

// Names lists the tensors in alphabetical order.
func (c *Checkpoint) Names() []string { return slices.Clone(c.names) }

// Has reports whether there is a tensor of that name.
func (c *Checkpoint) Has(name string) bool { return c.shardOf[name] != nil }

// Read returns a tensor as it is stored.
func (c *Checkpoint) Read(name string) (*Array, error) {
	if !c.Has(name) {
		return nil, fmt.Errorf("%s has no tensor %s", c.folder, name)
	}
	stored, err := c.shardOf[name].Read(name)
	if err != nil {
		return nil, err
	}
	return &Array{tilec.Type(stored.Type), stored.Shape, stored.Data}, nil
}
