// Package durable writes files that appear whole, and then survive a power cut.
package durable

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a hidden file that takes its name when it is published.
type File struct {
	*os.File
	path string
}

// Create starts a file, and makes its folders for whoever may read it.
func Create(path string, mode fs.FileMode) (*File, error) {
	folder := filepath.Dir(path)
	if err := makeFolder(folder, mode|mode&0o444>>2); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(folder, "."+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	return &File{file, path}, nil
}

// Publish names the file. If exclusive, it fails with fs.ErrExist if the name is taken.
func (f *File) Publish(exclusive bool) error {
	if err := f.Sync(); err != nil {
		return err
	}
	name := os.Rename
	if exclusive {
		name = os.Link
	}
	if err := name(f.Name(), f.path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(f.path))
}

// Close discards the file unless it was published.
func (f *File) Close() error {
	os.Remove(f.Name())
	return f.File.Close()
}

func makeFolder(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent, mode); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
