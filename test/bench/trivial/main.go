// Trivial is the benchmark's backend: a runtime that loads nothing and does as
// little as a server can.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
)

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(serve)))
}

// serve answers a PUT with as many bytes as it got, and all else with "hello".
func serve(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPut {
		_, _ = io.WriteString(w, "hello")
		return
	}
	left, _ := io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Length", strconv.FormatInt(left, 10))
	for chunk := make([]byte, 64<<10); left > 0; left -= int64(len(chunk)) {
		_, _ = w.Write(chunk[:min(left, int64(len(chunk)))])
	}
}
