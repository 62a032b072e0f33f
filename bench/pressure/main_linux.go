// Pressure is the first process of the virtual machine that `make bench-pressure` boots. It searches an index
// while memory is squeezed in several ways, and checks that each squeeze, and each release, switches the read
// path once. It prints what it saw to the console, and then turns the machine off.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	var err error
	switch {
	case os.Getenv("SEGIVF_GUEST") == "": // the guest's kernel sets it
		err = errors.New("this program runs only in the machine that `make bench-pressure` boots")
	case os.Getpid() == 1:
		err = boot()
		if err == nil {
			err = runPhases(context.Background())
		}
		if err == nil {
			fmt.Println("pressure: passed")
		} else {
			fmt.Println("pressure: failed:", err)
		}
		time.Sleep(time.Second) // for the console to empty
		err = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
	case len(os.Args) == 2 && neighbours[os.Args[1]] != nil:
		err = neighbours[os.Args[1]](context.Background())
	}
	fmt.Fprintln(os.Stderr, "pressure:", err)
	os.Exit(1)
}

// boot loads the disk's drivers, whose names sort in the order of loading, and mounts what segivf needs.
func boot() error {
	modules, err := filepath.Glob("/modules/*")
	if err != nil {
		return err
	}
	for _, path := range modules {
		if err := loadModule(path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return errors.Join(mount("proc", "/proc", "proc"), mount("dev", "/dev", "devtmpfs"),
		mount("/dev/vda", "/disk", "ext4"))
}

func loadModule(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	flags := 0
	if !strings.HasSuffix(path, ".ko") {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	return errors.Join(unix.FinitModule(int(f.Fd()), "", flags), f.Close())
}

func mount(source, point, kind string) error {
	if err := os.MkdirAll(point, 0o777); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+point, unix.Mount(source, point, kind, unix.MS_RDONLY, ""))
}
