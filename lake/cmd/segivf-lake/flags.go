package main

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/segivf/segivf/lake"
)

// tableWork takes the arguments that follow the table's name.
type tableWork func(cmd *cobra.Command, t *lake.Table, args []string) error

// onTable is withTable for a command that prints a result.
func onTable(cmd *cobra.Command, do tableWork) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return withTable(cmd, do)
}

// withTable gives cmd the flags that find a table, and has it run do on that table.
func withTable(cmd *cobra.Command, do tableWork) *cobra.Command {
	var (
		config     lake.Config
		properties []string
		cacheSize  = byteSize(lake.DefaultCacheBytes)
	)
	flags := cmd.Flags()
	flags.StringVar(&config.Format, "format", "iceberg", "the table's format: iceberg or hudi")
	flags.StringVar(&config.Catalog, "catalog", "",
		"the Iceberg catalog's `URI`: a REST catalog's address, sqlite:///FILE, or postgresql://USER@HOST/DATABASE")
	flags.StringVar(&config.CatalogName, "catalog-name", "default", "the catalog's `name`")
	flags.StringVar(&config.Store, "store", "",
		"the `URI` of the folder for index files, outside the table: a path or s3://")
	flags.StringArrayVar(&properties, "property", nil,
		"a catalog or S3 property as `KEY=VALUE`, such as s3.endpoint=...; may be repeated")
	flags.StringVar(&config.CacheDir, "cache-dir", "",
		"the `folder` of the shard cache (default: segivf-lake in the user's cache folder)")
	flags.Var(&cacheSize, "cache-size", "the cap on the shard cache; 0 turns it off")
	require(cmd, "store")

	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		config.Properties = map[string]string{}
		for i, property := range properties {
			key, value, ok := strings.Cut(property, "=")
			if !ok {
				return fmt.Errorf("--property number %d is not KEY=VALUE", i+1) // It may be a secret.
			}
			config.Properties[key] = value
		}
		config.CacheBytes = cmp.Or(int64(cacheSize), -1)
		return nil
	}
	cmd.RunE = work(func(cmd *cobra.Command, args []string) error {
		config.Table = args[0]
		t, err := lake.Open(cmd.Context(), config)
		if err != nil {
			return err
		}
		return errors.Join(do(cmd, t, args[1:]), t.Close())
	})
	return cmd
}

func atLeast[T cmp.Ordered](flag string, value, least T) error {
	if value < least {
		return fmt.Errorf("%s must be at least %v, not %v", flag, least, value)
	}
	return nil
}

func require(cmd *cobra.Command, flag string) {
	cobra.CheckErr(cmd.MarkFlagRequired(flag))
}

// columnFlags are the flags that choose an index to build or to search.
func columnFlags(cmd *cobra.Command, column *string, metric *lake.Metric, snapshot *string) {
	cmd.Flags().StringVar(column, "column", "", "the `name` of the vector column")
	cmd.Flags().Var(choice{metric}, "metric", "cosine, dot or l2 (default: that of the column's index, or cosine)")
	cmd.Flags().StringVar(snapshot, "snapshot", "", "a snapshot's `ID`, or a Hudi instant (default: the current one)")
}

// The usages of flags that index and search share.
const (
	skipBadUsage  = "skip and count the rows whose vectors have the wrong length, a null, a NaN or an infinity"
	languageUsage = "the text's stop words and stemmer; neutral has neither (default: that of its index, or english)"
)

// choice is a flag that has a named value, or none.
type choice struct{ encoding.TextUnmarshaler }

func (c choice) Set(text string) error { return c.UnmarshalText([]byte(text)) }
func (choice) String() string          { return "" }
func (choice) Type() string            { return "name" }

type byteSize int64

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	*b = byteSize(min(n, math.MaxInt64))
	return err
}

func (b byteSize) String() string { return humanize.IBytes(uint64(b)) }
func (byteSize) Type() string     { return "size" }
