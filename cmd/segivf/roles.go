package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
)

func roleFlags(cmd *cobra.Command) {
	cmd.Flags().String("tenant", "", "the `FIELD` that says whose a row is, which speeds searches for one value")
	cmd.Flags().String("expiry", "", "the `FIELD` with the time, or the Unix seconds, at which a row is deleted")
}

// setRoles applies those of roleFlags that were given, until the next commit.
func setRoles(cmd *cobra.Command, ix *segivf.Index) (err error) {
	if tenant := cmd.Flag("tenant"); tenant.Changed {
		err = ix.SetTenant(cmd.Context(), tenant.Value.String())
	}
	if expiry := cmd.Flag("expiry"); expiry.Changed && err == nil {
		err = ix.SetExpiry(cmd.Context(), expiry.Value.String())
	}
	return err
}

func setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set INDEX",
		Short: "Name the fields that give a row's tenant and its expiry",
		Long: `Name the fields that give a row's tenant and its expiry; "" names none.

A new tenant field rewrites the segments. Rows that have expired are gone for good.`,
		Example: "  segivf set my-index --tenant customer --expiry until",
		Args:    arguments(1, 1),
	}
	roleFlags(cmd)
	return onIndex(cmd, writing, func(ix *segivf.Index, _ []string) error {
		if !cmd.Flag("tenant").Changed && !cmd.Flag("expiry").Changed {
			return errors.New("give --tenant or --expiry")
		}
		tenant := ix.Tenant()
		if err := setRoles(cmd, ix); err != nil {
			return err
		}
		if ix.Tenant() != tenant {
			if err := ix.Compact(cmd.Context(), max(1, len(ix.Stats().Segments))); err != nil {
				return err
			}
		}
		if err := ix.Commit(cmd.Context()); err != nil {
			return err
		}
		note(cmd, "tenant %s, expiry %s; %s",
			cmp.Or(ix.Tenant(), "none"), cmp.Or(ix.Expiry(), "none"), summary(ix.Stats()))
		return nil
	})
}
