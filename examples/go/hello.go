// A function in Go is a handler in package main. Tenon builds and loads it.
package main

import (
	"cmp"
	"fmt"
	"net/http"
)

// Handler greets whoever ?name= says.
func Handler(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Hello from Go, %s!\n", cmp.Or(r.URL.Query().Get("name"), "world"))
}

// main is never called. It lets the go command check this file like any other.
func main() {}
