// Package idempotent gives a step one effect for each id, however often the
// element is delivered.
//
// Each store has a method Once, which wraps a function for flow.Stream.Do. A
// duplicate succeeds without a call, and goes on to the later steps, which may not
// have seen it. A call that fails or panics leaves no mark. A duplicate of a call
// that is running waits for its outcome.
//
// An id is any 1 to 1,024 bytes; another is a permanent failure. Give each step a
// store of its own, or it will take another step's marks for its own.
//
// [SQL] commits the mark with the step's writes, so it holds through any crash.
// [Memory] holds within a process. Package redisstore shares marks among
// processes, for effects outside a database.
package idempotent
