package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"tilec"
	"tilec/internal/strided"
	"tilec/runtime/tensorfile"
)

// gather returns each group's arguments. What comes from files is shared by all groups.
func (r *runCommand) gather(c console, kernel *tilec.Kernel, device *tilec.Device, sizes []map[string]int) ([]tilec.Args, error) {
	given, err := r.read(kernel, device)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(r.Seed, 0))
	groups := make([]tilec.Args, len(sizes))
	for group := range groups {
		args := maps.Clone(given)
		for name, size := range sizes[group] {
			args[name] = size
		}
		if err := r.complete(c, kernel, device, args, random); err != nil {
			return nil, err
		}
		groups[group] = args
	}
	return groups, nil
}

// complete fills the missing inputs at random if --size asks for that, rounds float64 data, and lays all out as asked.
func (r *runCommand) complete(c console, kernel *tilec.Kernel, device *tilec.Device, args tilec.Args, random *rand.Rand) error {
	inputs, _ := kernel.ArgumentNames()
	missing := slices.DeleteFunc(inputs, func(name string) bool { return args[name] != nil })
	declared, _ := kernel.Declarations(nil, nil) // a manifest without its source has none
	needed := slices.DeleteFunc(slices.Clone(missing), func(name string) bool {
		return slices.ContainsFunc(declared, func(d tilec.Declaration) bool { return d.Name == name && d.Optional })
	})
	if len(needed) > 0 && len(r.Size) == 0 {
		return fmt.Errorf("%s needs a value for %s; give --in FILE or %s=FILE[:KEY], or --size for random inputs",
			kernel.Name(), strings.Join(needed, ", "), needed[0])
	}
	arguments, err := kernel.Arguments(device, withUntypedViews(args))
	if err != nil {
		return err
	}
	for _, arg := range arguments {
		if slices.Contains(missing, arg.Name) {
			if args[arg.Name], err = randomValue(device, arg, indexLimit(arguments), random); err != nil {
				return err
			}
		}
		if wide, ok := args[arg.Name].(*float64Tensor); ok {
			if args[arg.Name], err = wide.roundedFor(c, device, arg); err != nil {
				return fmt.Errorf("argument %s: %w", arg.Name, err)
			}
		}
		if tensor, ok := args[arg.Name].(*tilec.Tensor); ok && arg.Layout != tilec.RowMajor {
			if args[arg.Name], err = layOut(tensor, arg); err != nil {
				return fmt.Errorf("argument %s: %w", arg.Name, err)
			}
		}
	}
	return nil
}

func layOut(tensor *tilec.Tensor, arg tilec.Argument) (*tilec.Tensor, error) {
	// Values that came as bytes are transposed one by one.
	if tensor.Type() != arg.Type && arg.Layout == tilec.ColumnMajor {
		data, err := tensor.Bytes()
		if err != nil {
			return nil, err
		}
		if tensor, err = tensor.Device().FromBytes(arg.Type, data, arg.Shape...); err != nil {
			return nil, err
		}
	}
	return tensor.Copy(arg.Layout)
}

// read takes the arguments that the command line names, and then others from the --in files.
func (r *runCommand) read(kernel *tilec.Kernel, device *tilec.Device) (tilec.Args, error) {
	named, err := pairs("an argument", r.Bindings)
	if err != nil {
		return nil, err
	}
	names := slices.Concat(kernel.ArgumentNames())
	args := tilec.Args{}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if args[name], err = readNamed(device, name, named[name]); err != nil {
			return nil, fmt.Errorf("argument %s: %w", name, err)
		}
		switch args[name].(type) {
		case *tilec.Tensor, *float64Tensor:
			if !slices.Contains(names, name) {
				return nil, fmt.Errorf("%s has no argument %q; its arguments are %s", kernel.Name(), name, strings.Join(names, ", "))
			}
		}
	}
	wanted := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return args[name] != nil })
	from := map[string]string{}
	for _, path := range r.In {
		err := withFile(path, func(file *tensorfile.File) (err error) {
			if !slices.ContainsFunc(file.Entries, func(e tensorfile.Entry) bool { return slices.Contains(names, e.Name) }) && len(named) == 0 {
				return fmt.Errorf("%s holds none of the arguments %s, but %s; bind those as NAME=FILE:KEY", path, strings.Join(names, ", "), listEntries(file))
			}
			for _, name := range wanted {
				if _, ok := file.Lookup(name); !ok {
					continue
				}
				if from[name] != "" {
					return fmt.Errorf("%s is in both %s and %s; choose one with %s=FILE", name, from[name], path, name)
				}
				from[name] = path
				if args[name], err = readValue(device, file, name); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return args, nil
}

func withFile(path string, use func(*tensorfile.File) error) error {
	file, err := tensorfile.Open(path)
	if err != nil {
		return err
	}
	err = use(file)
	return cmp.Or(err, file.Close())
}

// readNamed reads a NUMBER, a FILE or a FILE:KEY.
func readNamed(device *tilec.Device, name, text string) (value any, err error) {
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return integer, nil
	}
	if float, err := strconv.ParseFloat(text, 64); err == nil {
		return float, nil
	}
	if text == "true" || text == "false" {
		return text == "true", nil
	}
	path, key := splitKey(text)
	err = withFile(path, func(file *tensorfile.File) error {
		if key == "" && len(file.Entries) == 1 {
			key = file.Entries[0].Name
		}
		key = cmp.Or(key, name)
		if _, ok := file.Lookup(key); !ok {
			return fmt.Errorf("%s has no tensor %q, but %s", path, key, listEntries(file))
		}
		value, err = readValue(device, file, key)
		return err
	})
	return value, err
}

// splitKey cuts FILE:KEY after the longest part that names a file, since both may hold colons.
func splitKey(text string) (path, key string) {
	for end := len(text); end > 0; end = strings.LastIndex(text[:end], ":") {
		if _, err := os.Stat(text[:end]); err == nil {
			return text[:end], strings.TrimPrefix(text[end:], ":")
		}
	}
	path, key, _ = strings.Cut(text, ":")
	return path, key
}

func listEntries(file *tensorfile.File) string {
	const most = 8
	var names []string
	for _, entry := range file.Entries[:min(len(file.Entries), most)] {
		names = append(names, entry.Name)
	}
	if more := len(file.Entries) - most; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(names, ", "), "nothing")
}

// readValue returns a number for a tensor of rank 0, and any other on the device, unless it is of float64.
func readValue(device *tilec.Device, file *tensorfile.File, key string) (any, error) {
	entry, _ := file.Lookup(key)
	if isFloat64(entry) {
		return readFloat64(file, key)
	}
	if len(entry.Shape) > 0 {
		return device.FromFile(file.Path, key)
	}
	stored, err := file.Read(key)
	if err != nil {
		return nil, err
	}
	bits := strided.Get(stored.Type, stored.Data, 0)
	if stored.Type.IsFloat() {
		return stored.Type.Decode(bits), nil
	}
	return stored.Type.Int(bits), nil
}
