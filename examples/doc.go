// Package examples runs the Go of the manual in its tests. Its folders hold whole programs.
package examples
