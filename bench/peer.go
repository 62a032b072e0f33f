package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// A Peer is another library's saved index, and the program that searches it.
type Peer struct {
	// Command speaks the protocol of `bench/peers/peers.py serve`.
	Command []string
	// Sweeps is a file that keeps what is known of each setting from run to run. If its folder is missing,
	// the peer has no index and is left out.
	Sweeps string
}

type peerProcess struct {
	peer     Peer
	sweep    *sweep
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
	hello    struct {
		Name, Version string
		Held          bool
		Queries       int
		CallSeconds   float64 `json:"call_seconds"`
		Builds        []Build
		Settings      []peerSetting
	}
}

type peerSetting struct {
	Name, Knob              string // an exact search has no knob
	K, Least, Most, Percent int
}

// peerProcesses are the peers that are running.
type peerProcesses []*peerProcess

// startPeers starts those that have an index, and gives each the further arguments.
func (r Runner) startPeers(ctx context.Context, peers []Peer, args ...string) (running peerProcesses, err error) {
	for i, peer := range peers {
		r.progress("Loading peers", i, len(peers))
		if _, err := os.Stat(filepath.Dir(peer.Sweeps)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		p, err := startPeer(ctx, peer, args)
		if err != nil {
			running.stop(&err)
			return nil, err
		}
		running = append(running, p)
	}
	return running, nil
}

func startPeer(ctx context.Context, peer Peer, args []string) (*peerProcess, error) {
	p := &peerProcess{peer: peer, sweep: newSweep()}
	p.process = exec.CommandContext(ctx, peer.Command[0], slices.Concat(peer.Command[1:], args)...)
	saved, err := os.ReadFile(peer.Sweeps)
	if err == nil {
		err = json.Unmarshal(saved, p.sweep)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", peer.Sweeps, err)
	}
	requests, replies, err := startPiped(p.process)
	if err != nil {
		return nil, err
	}
	p.requests, p.replies = requests, json.NewDecoder(replies)
	if err := p.replies.Decode(&p.hello); err != nil {
		err = fmt.Errorf("%v did not start: %w", peer.Command, err)
		return nil, errors.Join(err, p.requests.Close(), p.process.Wait())
	}
	return p, nil
}

// contenders returns one for each peer that has some of the wanted settings.
func (running peerProcesses) contenders(t *truth, wanted func(peerSetting) bool) (contenders []*contender) {
	for _, p := range running {
		c := &contender{name: p.hello.Name, truth: t, peer: p, sweep: p.sweep, mostQueries: p.hello.Queries}
		for i, s := range p.hello.Settings {
			if !wanted(s) {
				continue
			}
			if s.Knob == "" {
				c.name = s.Name
			}
			c.settings = append(c.settings, setting{
				name: s.Name, k: s.K, knob: s.Knob, efforts: ladder(s.Least, s.Most),
				run: func(_ context.Context, effort float64, n int, wantRows bool) (pass, error) {
					return p.ask(map[string]any{"setting": i, "effort": int(effort), "queries": n, "rows": wantRows})
				},
			})
		}
		if c.settings != nil {
			contenders = append(contenders, c)
		}
	}
	return contenders
}

// keeping chooses the approximate searches whose filters keep so many percent of the rows.
func keeping(percent int) func(peerSetting) bool {
	return func(s peerSetting) bool { return s.Knob != "" && s.Percent == percent }
}

func (p *peerProcess) ask(request map[string]any) (pass, error) {
	var reply struct {
		Seconds float64
		Rows    [][]int
	}
	if err := json.NewEncoder(p.requests).Encode(request); err != nil {
		return pass{}, err
	}
	err := p.replies.Decode(&reply)
	return pass{seconds: reply.Seconds, rows: reply.Rows}, err
}

// stop ends the processes, saves their sweeps, and adds any failure to *err.
func (running peerProcesses) stop(err *error) {
	for _, p := range running {
		if ended := errors.Join(p.requests.Close(), p.process.Wait()); ended != nil {
			*err = errors.Join(*err, fmt.Errorf("%s: %w", p.hello.Name, ended))
		}
		known, failed := json.MarshalIndent(p.sweep, "", " ")
		if failed == nil {
			failed = os.WriteFile(p.peer.Sweeps, known, 0o666)
		}
		*err = errors.Join(*err, failed)
	}
}
