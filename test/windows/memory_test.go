package windows_test

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
)

// A measure is the consumer's memory use, in bytes, after some records.
type measure struct {
	Records        int
	Heap, Resident uint64 // Resident includes the Kafka client's C memory; it is 0 without /proc
}

func measuring(every int) func(order) {
	records := 0
	return func(order) {
		if records++; records%every != 0 {
			return
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		var virtual, pages uint64
		statm, _ := os.ReadFile("/proc/self/statm")
		_, _ = fmt.Sscan(string(statm), &virtual, &pages)
		if err := json.NewEncoder(os.Stdout).Encode(measure{records, stats.HeapAlloc, pages * uint64(os.Getpagesize())}); err != nil {
			log.Fatal(err)
		}
	}
}
