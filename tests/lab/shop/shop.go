// What `shop contend` does in C, in Go. The lock is a file's, since a goroutine that waits for a mutex
// leaves its thread.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

var sink int

//go:noinline
func hashRows() {
	for row := 0; row < 200000; row++ {
		sink += row
	}
}

//go:noinline
func rebuildIndex(file int) {
	syscall.Flock(file, syscall.LOCK_EX)
	for end := time.Now().Add(150 * time.Millisecond); time.Now().Before(end); {
		hashRows()
	}
	syscall.Flock(file, syscall.LOCK_UN)
}

//go:noinline
func lookupPrice(file int) {
	syscall.Flock(file, syscall.LOCK_EX)
	syscall.Flock(file, syscall.LOCK_UN)
}

func repeat(name string, work func(int), pauseMs int64) {
	runtime.LockOSThread()
	syscall.Syscall(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&[]byte(name + "\x00")[0])), 0)
	file, _ := syscall.Open(os.Args[0], syscall.O_RDONLY, 0)
	for pause := syscall.NsecToTimespec(pauseMs * 1000000); ; syscall.Nanosleep(&pause, nil) {
		work(file)
	}
}

func main() {
	go repeat("catalog", lookupPrice, 10)
	go repeat("indexer", rebuildIndex, 15)
	fmt.Println("ready")
	time.Sleep(time.Hour)
}
