package tensorfile

import (
	"archive/zip"
	"fmt"
	"io"
	"strings"
	"time"
)

func openNPZ(f *File, r *io.SectionReader) error {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil {
		return fmt.Errorf("this is not a .npz file, or it is cut short (%w)", err)
	}
	for _, member := range archive.File {
		name, isArray := strings.CutSuffix(member.Name, ".npy")
		if !isArray || strings.HasPrefix(name, "__MACOSX/") {
			continue
		}
		entry, err := openMember(member, r.Size())
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		entry.Name = name
		f.Entries = append(f.Entries, entry)
	}
	return nil
}

func openMember(member *zip.File, archiveBytes int64) (Entry, error) {
	r, err := member.Open()
	if err != nil {
		return Entry{}, err
	}
	defer func() { _ = r.Close() }()
	entry, start, err := readNPYHeader(r)
	entry.read = func(size int) ([]byte, error) {
		// Claims are believed only as far as deflate could make them true.
		const bestRatio = 1032
		left := int64(min(member.UncompressedSize64, uint64(archiveBytes)*bestRatio)) - start
		if int64(size) > left {
			return nil, cutShort(int64(size), left)
		}
		return readMember(member, start, size)
	}
	return entry, err
}

func readMember(member *zip.File, start int64, size int) ([]byte, error) {
	r, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	if _, err := io.CopyN(io.Discard, r, start); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, r) // the checksum is compared at the end
	return data, err
}

func writeNPZ(w io.Writer, tensors []Tensor, _ map[string]string) error {
	archive := zip.NewWriter(w)
	epoch := time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC) // equal tensors give equal files
	for i, t := range tensors {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: t.Name + ".npy", Method: zip.Store, Modified: epoch})
		if err != nil {
			return err
		}
		if err := writeNPY(member, tensors[i:i+1], nil); err != nil {
			return err
		}
	}
	return archive.Close()
}
