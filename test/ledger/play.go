package ledger

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
)

// In returns a folder of a store.
func In(store iopath.Store, path string) segivf.Location {
	at := segivf.Location{Path: path}
	hidden.Of(&at).Store, hidden.Of(&at).Scheme = store, "s3://"
	return at
}

// Steps is how many steps Play commits.
const Steps = 7

// patience is how often in a row a call may fail.
const patience = 40

type player struct {
	Ledger
	t             testing.TB
	faulty, sound segivf.Location
	random        *rand.Rand
	writer        *segivf.Index
	follower      *segivf.Index // through faulty
	witness       *segivf.Index // through sound
	acknowledged  int
}

// Play runs commits, a compaction, a takeover, a reopening and two backups, with a follower, at a location whose
// requests may fail. After a failed commit it commits again, rolls back or takes over, as the seed says. It fails the
// test if a reader is torn or lacks an acknowledged step. sound is the same place, with no faults.
func (l Ledger) Play(t testing.TB, faulty, sound segivf.Location) {
	t.Helper()
	p := &player{Ledger: l, t: t, faulty: faulty.Join("index"), sound: sound.Join("index")}
	p.random = rand.New(rand.NewPCG(uint64(l), 0))
	p.takeOver()
	defer func() { _ = p.writer.Close() }()
	p.follower, p.witness = p.follow(p.faulty), p.follow(p.sound)
	defer p.follower.Close()
	defer p.witness.Close()
	for step := 1; step <= Steps; step++ {
		p.commit(step)
		switch step {
		case 2:
			p.takeOver()
		case 4, Steps:
			p.backUp(faulty.Join("backup"), sound.Join("backup"))
		case 5:
			p.persist("compact", func() error { return p.writer.Compact(t.Context(), 1) })
		case 6:
			_ = p.writer.Close() // if that fails, the next writer has to take over, as it does anyway
			p.takeOver()
		}
		p.watch(p.follower)
	}
	_ = p.writer.Close()
	p.watch(p.witness)
	if step, err := l.Stored(t.Context(), p.sound); step != Steps || err != nil {
		t.Fatalf("seed %d: the bucket ends at step %d: %v", l, step, err)
	}
}

func (p *player) persist(what string, try func() error) {
	p.t.Helper()
	for tries := 1; ; tries++ {
		err := try()
		if err == nil {
			return
		}
		if _, torn := errors.AsType[Torn](err); torn || errors.Is(err, segivf.ErrCorrupt) || tries == patience {
			p.t.Fatalf("seed %d: %s, after step %d: %v", p.Ledger, what, p.acknowledged, err)
		}
	}
}

// takeOver opens a new writer, and sees that the old one can commit no more.
func (p *player) takeOver() {
	old, at := p.writer, p.faulty
	at.TakeOver = true
	p.persist("open", func() (err error) {
		p.writer, err = at.Open(p.t.Context(), Options())
		return err
	})
	if old == nil {
		return
	}
	if err := p.Commit(p.t.Context(), old, Steps+10); err == nil {
		p.t.Fatalf("seed %d: a writer has committed after a takeover", p.Ledger)
	}
	_ = old.Close()
}

func (p *player) follow(at segivf.Location) (ix *segivf.Index) {
	p.persist("follow", func() (err error) {
		ix, err = at.Open(p.t.Context(), segivf.Options{ReadOnly: true, NoPin: true})
		return err
	})
	return ix
}

func (p *player) commit(step int) {
	p.persist("commit", func() error {
		err := p.Commit(p.t.Context(), p.writer, step)
		if err == nil {
			p.acknowledged = step
		}
		p.watch(p.witness)
		switch choice := p.random.IntN(3); {
		case err == nil:
		case choice == 0, errors.Is(err, segivf.ErrTakenOver): // a fence of an earlier try may have come late
			p.takeOver()
		case choice == 1:
			_ = p.writer.Rollback(p.t.Context()) // the next commit overrules the failed one too
		}
		return err
	})
}

// watch refreshes a reader. It may show a step whose commit has failed, and then the step before it again.
func (p *player) watch(reader *segivf.Index) {
	p.persist("read", func() error {
		if err := reader.Refresh(p.t.Context()); err != nil {
			return err
		}
		step, err := p.Read(p.t.Context(), reader)
		if err == nil && step != p.acknowledged && step != p.acknowledged+1 {
			p.t.Fatalf("seed %d: a reader shows step %d, and %d is acknowledged", p.Ledger, step, p.acknowledged)
		}
		return err
	})
}

func (p *player) backUp(faulty, sound segivf.Location) {
	faulty.TakeOver = true
	p.persist("back up", func() error {
		_, err := p.writer.BackupTo(p.t.Context(), faulty, 3)
		return err
	})
	backups, err := sound.Backups(p.t.Context())
	if err != nil || len(backups) == 0 {
		p.t.Fatalf("seed %d: the backups are %v, %v", p.Ledger, backups, err)
	}
	for i, b := range backups {
		ix, err := sound.OpenBackup(p.t.Context(), b.Generation, segivf.Options{NoPin: true})
		step := 0
		if err == nil {
			step, err = p.Read(p.t.Context(), ix)
			err = errors.Join(err, ix.Close())
		}
		if err != nil || i == 0 && step != p.acknowledged {
			p.t.Fatalf("seed %d: backup %d of %v has step %d: %v", p.Ledger, i, backups, step, err)
		}
	}
}
