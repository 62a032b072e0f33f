//go:build !linux

package iopath

import "os"

func startWriteBack(*os.File, int64, int64) {}

func dropWritten(*os.File, int64, int64) error { return nil }
