// A web server whose handlers hold one mutex for a given time: go-server DURATION
package main

import (
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

func main() {
	hold, err := time.ParseDuration(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var stock sync.Mutex
	http.HandleFunc("/", func(out http.ResponseWriter, _ *http.Request) {
		stock.Lock()
		time.Sleep(hold)
		stock.Unlock()
		out.Write([]byte("ok"))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8081", nil))
}
