// With runs a command beside a SeaweedFS of its own, on loopback, with the AWS variables that lead there.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/segivf/segivf/test/s3test"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "with:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("give a command")
	}
	server, err := s3test.Launch()
	if err != nil {
		return err
	}
	defer server.Stop()
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), s3test.Env(server.URL)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}
